//! Checks the host's program.

use wavefit_ir::Scalar;
use wavefit_ir::op::{Effect, Op, Operand, Outcome};
use wavefit_ir::plan::{Choice, Guesses, Plan, Register, Step};

use super::{Checked, each, readable, require};

pub(super) fn check(plan: &Plan) -> Checked {
    require!(matches!(plan.steps.last(), Some(Step::Return(_) | Step::Jump(_))), "its steps run past their end");
    if let Some(Guesses { slot, next, first_open }) = plan.guesses {
        step(plan, &Step::Fetch(vec![(slot, next), (slot, first_open)]))?;
    }
    each("step", &plan.steps, |own| step(plan, own))?;
    each("choice", &plan.choices, |own| choice(plan, own))
}

fn choice(plan: &Plan, choice: &Choice) -> Checked {
    step(plan, &Step::Jump(choice.end))?;
    choice.inputs.iter().try_for_each(|&register| readable(plan, register))?;
    each("step", &choice.steps, |own| {
        require!(matches!(own, Step::Compute { .. }), "it does more than compute");
        step(plan, own)
    })?;
    require!(!choice.mappings.is_empty(), "it has no mapping");
    each("mapping", &choice.mappings, |mapping| {
        require!(!mapping.tasks.is_empty(), "it has no task");
        mapping.tasks.iter().try_for_each(|&task| step(plan, &Step::Launch(task)))?;
        readable(plan, mapping.is_right).and_then(|()| readable(plan, mapping.is_wanted))
    })
}

fn step(plan: &Plan, step: &Step) -> Checked {
    let readable = |&register: &Register| readable(plan, register);
    // The launcher keeps the sizes from one launch to the next.
    let writable = |register: &Register| {
        let inputs = plan.signature.parameters.len() + plan.signature.sizes.len();
        require!(*register as usize >= inputs, "it writes register {register}, which holds an input");
        readable(register)
    };
    let lands = |step: usize| {
        require!(step < plan.steps.len(), "there is no step {step}");
        Ok(())
    };
    let launchable = |&task: &usize| {
        require!(task < plan.tasks.len(), "there is no task {task}");
        Ok(())
    };
    match step {
        Step::Compute { op, operands, result } => {
            let types: Vec<_> = operands.iter().map(|&(_, ty)| ty).collect();
            require!(is_well_typed(*op, &types, result.1), "the host has no `{}` of these types", op.spelling());
            operands.iter().try_for_each(|(register, _)| readable(register)).and_then(|()| writable(&result.0))
        }
        Step::Move { from, to } => {
            require!(from.len() == to.len(), "it moves {} registers to {}", from.len(), to.len());
            from.iter().try_for_each(readable).and_then(|()| to.iter().try_for_each(writable))
        }
        Step::Jump(target) => lands(*target),
        Step::JumpUnless(condition, target) => readable(condition).and_then(|()| lands(*target)),
        Step::Launch(task) => launchable(task),
        Step::LaunchMerged { merged, otherwise } => otherwise.iter().chain([merged]).try_for_each(launchable),
        Step::Choose(choice) => {
            require!(*choice < plan.choices.len(), "there is no choice {choice}");
            Ok(())
        }
        Step::Provide(array, shape) => {
            let fits = plan.provided.get(*array).is_some_and(|own| own.rank == shape.len());
            require!(fits, "no array {array} of rank {} is provided", shape.len());
            shape.iter().try_for_each(readable)
        }
        Step::Guess { result, .. } => {
            require!(plan.guesses.is_some(), "it has no slot for its guess");
            writable(result)
        }
        Step::Fetch(slots) => slots.iter().try_for_each(|(slot, register)| {
            require!(*slot < plan.state_slots, "there is no slot {slot}");
            writable(register)
        }),
        Step::Return(registers) => {
            // An end that control cannot reach returns nothing.
            require!(
                [0, plan.signature.results.len()].contains(&registers.len()),
                "it returns the wrong number of values"
            );
            registers.iter().try_for_each(readable)
        }
    }
}

fn is_well_typed(op: Op, operands: &[Scalar], result: Scalar) -> bool {
    let facts = op.facts();
    let pairs = || facts.operands.iter().zip(operands);
    let Some((_, &own)) = pairs().find(|(rule, _)| **rule == Operand::T) else { return false };
    let obeys = |(rule, &ty): (&Operand, &Scalar)| match rule {
        Operand::T => ty == own,
        Operand::Bool => ty == Scalar::Bool,
        Operand::Count => ty.is_integer(),
        Operand::Immediate | Operand::Fragment | Operand::Several => false,
    };
    let gives = match facts.result {
        Outcome::T => result == own,
        Outcome::Bits => result == own.unsigned(),
        Outcome::Given => op == Op::Cast || (result.is_float() && result.unsigned() == own),
        fixed => fixed.fixed() == Some(result),
    };
    let takes = facts.operands.len() == operands.len() && pairs().all(obeys) && facts.class.admits(own);
    facts.effect == Effect::Pure && takes && gives
}
