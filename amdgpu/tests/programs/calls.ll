; Two kernels, functions that call each other, and constant tables in plain and mergeable sections.

@eight = private unnamed_addr addrspace(4) constant [8 x i32] [i32 2, i32 3, i32 5, i32 7, i32 11, i32 13, i32 17, i32 19]
@four = internal unnamed_addr addrspace(4) constant [4 x i32] [i32 1, i32 10, i32 100, i32 1000]
@text = private unnamed_addr addrspace(4) constant [6 x i8] c"hello\00"
@wide = internal addrspace(4) constant [3 x i64] [i64 -1, i64 4294967296, i64 7], align 128

declare hidden i32 @never_called()

define internal i32 @leaf(i32 %i) noinline {
  %a = getelementptr i32, ptr addrspace(4) @eight, i32 %i
  %b = getelementptr i32, ptr addrspace(4) @four, i32 %i
  %c = getelementptr i8, ptr addrspace(4) @text, i32 %i
  %x = load i32, ptr addrspace(4) %a
  %y = load i32, ptr addrspace(4) %b
  %byte = load i8, ptr addrspace(4) %c
  %z = zext i8 %byte to i32
  %xy = add i32 %x, %y
  %sum = add i32 %xy, %z
  ret i32 %sum
}

define amdgpu_kernel void @caller(ptr addrspace(1) %out, i32 %i) {
  %x = call i32 @middle(i32 %i)
  %y = call i32 @leaf(i32 %x)
  store i32 %y, ptr addrspace(1) %out
  ret void
}

define hidden i32 @middle(i32 %i) noinline {
  %x = call i32 @leaf(i32 %i)
  %y = mul i32 %x, %i
  ret i32 %y
}

define protected amdgpu_kernel void @lookup(ptr addrspace(1) %out, i32 %i) {
  %a = getelementptr i64, ptr addrspace(4) @wide, i32 %i
  %x = load i64, ptr addrspace(4) %a
  store i64 %x, ptr addrspace(1) %out
  ret void
}
