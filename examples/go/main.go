// Precession turns a row of spins toward a field, as a micromagnetics code would. Its kernels are compiled once, by
// `go generate`. The program then needs only Wavefit's small library, and the GPU's driver.
//
//	go generate && go run .
package main

//go:generate mkdir -p kernels
//go:generate wavefit bundle ../kernels/llg_torque.wf ../kernels/saxpy.wf --target gfx942,gfx1100,gfx11-generic,amdgcnspirv,sm_80 -o kernels/kernels.wfb
//go:generate wavefit bindgen kernels/kernels.wfb --language go -o kernels/kernels.go

import (
	"fmt"
	"log"

	"precession/kernels"
)

const (
	spins    = 100
	steps    = 50
	damping  = 0.5
	timeStep = 0.02
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// along gives a field of unit vectors along one axis, a component a row.
func along(device *kernels.Device, axis int) *kernels.Array[float32] {
	values := make([]float32, 3*spins)
	for i := 0; i < spins; i++ {
		values[axis*spins+i] = 1
	}
	return must(kernels.Upload(device, values, 3, spins))
}

func main() {
	device := must(kernels.OpenDevice("auto"))
	defer device.Close()
	stream := must(device.NewStream())
	defer stream.Close()
	k := must(kernels.Load(device)).On(stream)
	defer k.Close()

	m, field, torque := along(device, 0), along(device, 2), must(kernels.Zeros[float32](device, 3, spins))
	flat := []int{3 * spins}
	flatM, flatTorque := must(m.View(0, flat, nil)), must(torque.View(0, flat, nil))
	for _, array := range []*kernels.Array[float32]{m, field, torque, flatM, flatTorque} {
		defer array.Close()
	}

	// One Euler step is recorded, and then replayed.
	step := must(stream.Capture(func() error {
		if err := k.LlgTorque(damping, m, field, torque); err != nil {
			return err
		}
		return k.Saxpy(timeStep, flatTorque, flatM)
	}))
	defer step.Close()
	for i := 0; i < steps; i++ {
		check(step.Launch(stream))
	}

	values := must(m.Read())
	fmt.Printf("%s: m = (%.3f, %.3f, %.3f)\n", device.Target(), values[0], values[spins], values[2*spins])
}
