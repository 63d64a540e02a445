; Variables with and without a first value, and a function in a section of its own.

$bump = comdat any

@seed = protected addrspace(1) global i32 5
@pair = hidden addrspace(1) global [2 x i64] [i64 1, i64 2], align 32
@counter = internal addrspace(1) global i32 0
@spare = protected addrspace(1) global [5000 x i8] zeroinitializer, align 256

define linkonce_odr hidden i32 @bump() noinline comdat {
  %old = atomicrmw add ptr addrspace(1) @counter, i32 1 monotonic
  ret i32 %old
}

define weak amdgpu_kernel void @mix() {
  %count = call i32 @bump()
  %seed = load i32, ptr addrspace(1) @seed
  %sum = add i32 %count, %seed
  store i32 %sum, ptr addrspace(1) getelementptr (i8, ptr addrspace(1) @pair, i64 8)
  store i32 %sum, ptr addrspace(1) @spare
  ret void
}
