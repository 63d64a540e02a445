//! A variant's first launch, tried beforehand on copies of its memory, perhaps on another device.
//!
//! The copies overlap and are aligned as the originals are, so the code is right for them exactly if it is for those.

use std::sync::Arc;

use wavefit_ir::Constant;
use wavefit_ir::interpret::{Observed, View};
use wavefit_ir::plan::{ArgumentSource, KernelArgument, Plan, Register, Task};

use super::{Arguments, Launcher, TaskState};
use crate::buffer::Buffer;
use crate::driver::{DeviceError, Dispatch, Driver};
use crate::host::Registers;
use crate::reports::ReportBuffer;
use crate::{Array, Entry, RunError, Session, Stream};

/// That of every allocation.
const ALIGNMENT: u64 = 256;

/// A launch of a task that has not taken place yet.
pub struct Rehearsal<'a, T> {
    /// The task's number.
    pub number: usize,
    /// Its code.
    pub entry: &'a Entry<T>,
    /// What its memory holds now: the state buffer, and then each group of arrays that overlap.
    pub buffers: Vec<Vec<u8>>,
    /// The arrays, by their places among the kernel's parameters.
    views: Vec<(usize, View)>,
    task: &'a Task,
    registers: &'a Registers,
    device: &'a Arc<dyn Driver>,
    image: &'a [u8],
    dispatch: Dispatch<'a>,
    print_bytes: u64,
}

impl<T> Launcher<T> {
    /// Has the session verify the launch that has just been packed.
    #[cold]
    pub(super) fn rehearse<S: Session<T>>(
        &mut self,
        plan: &Plan,
        number: usize,
        argument: Arguments<'_, '_>,
        stream: &Stream,
        session: &mut S,
    ) -> Result<(), S::Error> {
        let TaskState { launch: Some((geometry, place)), loaded, kernarg, .. } = &self.tasks[number] else {
            return Ok(());
        };
        let (place, task) = (*place, &plan.tasks[number]);
        let Some((image, device)) = loaded[place].unverified.as_ref().zip(self.rehearses_on.as_ref()) else {
            return Ok(());
        };
        let failed = |error| RunError::Task(error, task.location.clone());
        self.check_wait(plan, stream, "to verify code that has not run yet").map_err(failed)?;
        let mut rehearsal = Rehearsal {
            number,
            entry: &loaded[place].entry,
            buffers: Vec::new(),
            views: Vec::new(),
            task,
            registers: &self.registers,
            device,
            image,
            dispatch: Dispatch { arguments: kernarg, ..geometry.dispatch() },
            print_bytes: self.print_bytes,
        };
        let array = |place: usize| self.provisions.array(place, argument);
        rehearsal.read_memory(self.state.as_ref().expect("the run was prepared"), &array)?;
        rehearsal.add_idle_arrays(plan, &array);
        if session.verify(&rehearsal)? {
            self.tasks[number].loaded[place].unverified = None;
        }
        Ok(())
    }
}

impl<T> Rehearsal<'_, T> {
    /// The place of the state buffer among the buffers.
    pub const STATE: usize = 0;

    fn read_memory<'a>(&mut self, state: &Buffer, array: &dyn Fn(usize) -> &'a Array) -> Result<(), RunError> {
        self.buffers.push(vec![0; state.bytes as usize]);
        state.read(0, &mut self.buffers[Self::STATE])?;
        let mut arrays: Vec<_> =
            self.task.arrays.iter().map(|usage| (usage.parameter, array(usage.parameter))).collect();
        arrays.sort_by_key(|(_, array)| array.facts.footprint.span.start);
        let mut group = 0..0;
        for (parameter, array) in arrays {
            let span = &array.facts.footprint.span;
            if span.start >= group.end {
                group = span.start / ALIGNMENT * ALIGNMENT..span.start;
                self.buffers.push(Vec::new());
            }
            group.end = group.end.max(span.end);
            let (buffer, within) = (self.buffers.len() - 1, |address: u64| (address - group.start) as usize);
            self.buffers[buffer].resize(within(group.end), 0);
            self.buffers[buffer][within(span.start)..within(span.end)].copy_from_slice(&array.read_span()?);
            let (element, shape, strides) = (array.ty(), array.shape().to_vec(), array.strides().to_vec());
            let offset = within(array.address()) / element.bytes();
            self.views.push((parameter, View { buffer, element, offset, shape, strides }));
        }
        Ok(())
    }

    /// A task may have an array only for its shape, or for accesses that are never made. One element stands for all.
    fn add_idle_arrays<'a>(&mut self, plan: &Plan, array: &dyn Fn(usize) -> &'a Array) {
        let parameters = &plan.signature.parameters;
        let is_array = |&place: &usize| parameters.get(place).is_none_or(|own| own.is_array());
        for parameter in (0..parameters.len() + plan.provided.len()).filter(is_array) {
            if self.views.iter().all(|(own, _)| *own != parameter) {
                let (array, buffer) = (array(parameter), self.buffers.len());
                let (element, shape) = (array.ty(), array.shape().to_vec());
                self.buffers.push(vec![0; element.bytes()]);
                self.views.push((parameter, View { buffer, element, offset: 0, strides: vec![0; shape.len()], shape }));
            }
        }
    }

    /// The array at this place among the kernel's parameters.
    pub fn view(&self, parameter: usize) -> &View {
        &self.views.iter().find(|(own, _)| *own == parameter).expect("each array has a view").1
    }

    /// Whether it is run on the emulator.
    pub fn is_emulated(&self) -> bool {
        self.device.info().emulated
    }

    /// The value of a host register.
    pub fn scalar(&self, register: Register, ty: wavefit_ir::Scalar) -> Constant {
        Constant::from_bits(ty, self.registers.get(register))
    }

    /// Launches the code on new copies of the buffers. A failed assert is part of what is observed, and a fault an error.
    pub fn run(&self) -> Result<Observed, DeviceError> {
        let (device, stream) = (self.device, Stream::default_of(self.device));
        let copy = |bytes: &Vec<u8>| {
            Buffer::whole_words(device, bytes.len() as u64).and_then(|copy| copy.write(0, bytes).map(|()| copy))
        };
        let copies = self.buffers.iter().map(copy).collect::<Result<Vec<_>, _>>()?;
        let reports = ReportBuffer::allocate(device, if self.task.reports.is_empty() { 0 } else { self.print_bytes })?;
        reports.reset(&stream)?;

        let mut arguments = self.dispatch.arguments.to_vec();
        for &KernelArgument { source, offset, .. } in &self.entry.arguments {
            let address = match source {
                ArgumentSource::Address(parameter) => {
                    let view = self.view(parameter);
                    copies[view.buffer].address + (view.offset * view.element.bytes()) as u64
                }
                ArgumentSource::State(offset) => copies[Self::STATE].address + offset,
                ArgumentSource::Reports => reports.buffer.address,
                _ => continue,
            };
            arguments[offset as usize..][..8].copy_from_slice(&address.to_le_bytes());
        }
        let function = device.load(self.image)?.function_taking(&self.entry.symbol, &self.entry.arguments)?;
        // SAFETY: these are the real launch's arguments, but for the addresses of copies that live until it has ended.
        let launched = unsafe { function.launch(&Dispatch { arguments: &arguments, ..self.dispatch }) };
        let reported = reports.read(&stream, self.task)?;
        let outcome = match reported.failure {
            Some(failure) => Err(failure.to_string()),
            None => launched.map(|_| Ok(Vec::new()))?,
        };
        let mut buffers = self.buffers.clone();
        copies.iter().zip(&mut buffers).try_for_each(|(copy, bytes)| copy.read(0, bytes))?;
        Ok(Observed { outcome, buffers, printed: (reported.dropped == 0).then_some(reported.lines) })
    }
}
