; A guarded loop of a size whose head LLVM aligns on gfx10.

define amdgpu_kernel void @iterate(ptr addrspace(1) %data, i32 %n) {
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %inside = icmp ult i32 %id, %n
  br i1 %inside, label %loop, label %done
loop:
  %i = phi i32 [ %id, %entry ], [ %next, %loop ]
  %address = getelementptr float, ptr addrspace(1) %data, i32 %i
  %x = load float, ptr addrspace(1) %address
  %y = fdiv float 3.0, %x
  store float %y, ptr addrspace(1) %address
  %next = add i32 %i, 256
  %more = icmp ult i32 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret void
}
