// Calls what `wavefit bindgen` wrote for awkward.wf, which is put beside this file.
package awkward

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"sync"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal(t *testing.T, found, expected any) {
	t.Helper()
	if !reflect.DeepEqual(found, expected) {
		t.Errorf("found %v, expected %v", found, expected)
	}
}

func fails(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("found %v, expected an error with %q", err, words)
	}
}

func all(values ...any) []any { return values }

var (
	device  = must(OpenDevice("hip"))
	kernels = must(Load(device))
)

func TestEveryTypeComesBack(t *testing.T) {
	equal(t,
		all(kernels.Echo(true, -2, -300, -70000, math.MinInt64, 250, 65000, 4e9, math.MaxUint64, 0x3c00, 0x3f80, 1.5, -2.25, 1, 2, 3, 4)),
		all(true, int8(-2), int16(-300), int32(-70000), int64(math.MinInt64), uint8(250), uint16(65000), uint32(4e9),
			uint64(math.MaxUint64), F16(0x3c00), BF16(0x3f80), float32(1.5), -2.25, F8E4M3(1), F8E5M2(2), F8E4M3Fnuz(3), F8E5M2Fnuz(4), nil))
}

func TestNamesDoNotClash(t *testing.T) {
	equal(t, must(kernels.Type(1, 2, 3, 4, 5, 6, 7, 8, 9)), int64(123456789))
	equal(t, must(kernels.Load(9, 8, 7, 6, 5, 4, 3, 2, 1)), int64(987654321))
	equal(t, all(kernels.Close_(), must(kernels.FillAll()), must(kernels.U00e4nderung())), all(nil, int32(1), int32(2)))
}

func TestViewsAndBorrowedMemory(t *testing.T) {
	array := must(Upload(device, []F16{1, 2, 3, 4, 5, 6}, 2, 3))
	defer array.Close()
	column := must(array.View(4, []int{2}, []int{-3}))
	defer column.Close()
	stream := must(device.BorrowStream(nil))
	defer stream.Close()
	equal(t, all(kernels.On(stream).FillAll_(column, 9), stream.Synchronize(), device.Synchronize()), all(nil, nil, nil))
	borrowed := must(Borrow[F16](device, array.Address(), true, 5))
	defer borrowed.Close()
	equal(t, all(array.Shape(), must(borrowed.Read())), all([]int{2, 3}, []F16{1, 9, 3, 4, 9}))
}

func TestMisuseIsAnError(t *testing.T) {
	_, err := OpenDevice("hip:7")
	var typed *Error
	equal(t, errors.As(err, &typed) && typed.Status == StatusNoDevice, true)
	_, err = Upload(device, []int32{1, 2, 3}, 2, 2)
	fails(t, err, "has 16 bytes, not 12")
	_, err = Zeros[bool](device, -1)
	fails(t, err, "negative")

	array, stream := must(Zeros[F16](device, 0)), must(device.NewStream())
	equal(t, must(array.Read()), []F16{})
	stream.Close()
	fails(t, kernels.On(stream).FillAll_(array, 1), "the stream is closed")
	array.Close()
	array.Close()
	fails(t, kernels.FillAll_(array, 1), "is NULL")
	fails(t, kernels.FillAll_(nil, 1), "is NULL")
}

func TestEachGoroutineGetsItsOwnMessage(t *testing.T) {
	var group sync.WaitGroup
	for number := 0; number < 2000; number++ {
		group.Add(1)
		go func(name string) {
			defer group.Done()
			_, err := OpenDevice(name)
			fails(t, err, "`"+name+"`")
		}(fmt.Sprint("abacus", number))
	}
	group.Wait()
}
