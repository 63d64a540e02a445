//! Derivatives of a kernel, as kernels: forward and reverse mode, from IR to IR. `docs/gradients.md` is the manual.
//!
//! ```text
//! kernel -> prepare -> structure -> atomics -> extremes -> forward or reverse -> finish -> kernel
//! ```
//!
//! The result is in the language, so it is compiled as any kernel is, and can be differentiated again. All that is
//! refused is refused before anything is built, and the two modes themselves cannot fail.

mod activity;
mod arrays;
mod atomics;
mod extremes;
mod finish;
mod forward;
mod poles;
mod prepare;
mod refusals;
mod replay;
mod reverse;
mod rules;
mod slice;
mod structure;
mod tree;

use wavefit_ir::function::{Function, Input, Shadows, ValueId};
use wavefit_ir::{ErrorKind, Module, Result};

use activity::Activity;
use tree::Tree;

/// Which derivative a kernel gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// The product of the Jacobian and a vector.
    ///
    /// The kernel does all that the original does. After the original's parameters it takes a tangent for each that is
    /// differentiated, of the same type. A tangent array changes as its array does. After the original's results it
    /// returns the tangent of each that is a float.
    Forward,
    /// The product of a vector and the Jacobian.
    ///
    /// The kernel takes the original's arguments as they were before that ran, and leaves them so. Then it takes an
    /// adjoint array for each parameter that is differentiated, of rank 0 for a scalar, and last the adjoint of each
    /// result that is a float. An adjoint array comes with the gradient by what its array holds after the original, and
    /// is left with the gradient by what that held before. So those of scalars and read-only arrays are added to.
    Reverse,
}

/// What [`differentiate`] is asked for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Differentiation {
    /// Forward or reverse.
    pub mode: Mode,
    /// The parameters that get no derivative. Whatever is read from one counts as constant, even if the kernel wrote it.
    pub constants: Vec<String>,
    /// The caller's promise that no tangent or adjoint array, and no array that is written, overlaps another or itself.
    /// It makes reverse mode faster.
    ///
    /// Without it arrays may overlap, if their tangents or adjoints overlap in the same way. A launch checks
    /// either rule.
    pub arrays_are_apart: bool,
    /// For a caller that has seen to those rules itself.
    #[doc(hidden)]
    pub checks_overlap: bool,
}

impl Differentiation {
    /// By every parameter that holds floats, with no promise.
    pub fn new(mode: Mode) -> Differentiation {
        Differentiation { mode, constants: Vec::new(), arrays_are_apart: false, checks_overlap: true }
    }
}

/// What [`differentiate`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Derivative {
    /// The original module's functions, and the derived kernel.
    pub module: Module,
    /// The name of that kernel.
    pub kernel: String,
    /// The places in the original's signature of the parameters that have a tangent or an adjoint, in order.
    pub parameters: Vec<usize>,
    /// Those of the arrays whose contents matter to the derived kernel. The others need not be kept for reverse mode.
    pub needed: Vec<usize>,
}

/// Makes the kernel that gives a kernel's derivative. What cannot be differentiated is an error with its place.
///
/// Forward mode of the result of reverse mode gives products of the Hessian and a vector.
pub fn differentiate(module: &Module, kernel: &str, request: &Differentiation) -> Result<Derivative> {
    let (original, are_apart) = (module.kernel(kernel)?, request.arrays_are_apart);
    let names = || original.params.iter().map(|param| param.name.as_str());
    if let Some(name) = request.constants.iter().find(|&name| names().all(|known| known != name)) {
        return Err(ErrorKind::unknown("parameter", name, names()).at(original.location.as_ref()));
    }
    let mut source = prepare::prepare(module, original, request)?;
    structure::remove_jumps(&mut source)?;
    atomics::lower_uncontended(&mut source, are_apart);

    let has_derivative = |&place: &usize| {
        let param = &source.params[place];
        !request.constants.contains(&param.name) && arrays::holds_floats(&source, param.value)
    };
    let parameters = Vec::from_iter((0..source.params.len()).filter(has_derivative));
    let inputs = Vec::from_iter(parameters.iter().map(|&place| source.params[place].value));
    let analyse = |source: &Function| {
        let tree = Tree::of(source, are_apart);
        (Activity::of(source, &tree, &inputs, &request.constants), tree)
    };
    let (mut activity, mut tree) = analyse(&source);
    let lowered = extremes::lower_extremes(&source, &tree, &activity)?;
    let are_distinct = are_apart || lowered.is_some();
    if let Some(lowered) = lowered {
        source = lowered;
        (activity, tree) = analyse(&source);
    }
    refusals::check(&source, &tree, &activity)?;
    let (derived, read) = match request.mode {
        Mode::Forward => {
            (forward::forward(&source, &tree, &activity, &inputs), source.params.iter().map(|own| own.value).collect())
        }
        Mode::Reverse => reverse::reverse(&source, &tree, &activity, &inputs)?,
    };
    let is_needed = |value: ValueId| source.array(value).is_some() && read.contains(&value);
    let needed = (0..source.params.len()).filter(|&place| is_needed(source.params[place].value)).collect();

    let mut derived = finish::finish(module, derived)?;
    let shadows = Shadows { originals: source.params.len(), parameters: parameters.clone(), are_apart, are_distinct };
    derived.shadows = original.shadows.iter().cloned().chain(request.checks_overlap.then_some(shadows)).collect();
    let (module, kernel) = module.with_kernel(derived)?;
    Ok(Derivative { module, kernel, parameters, needed })
}

/// A copy with the same values and an empty body, so that what it does not define again stands for itself.
fn emptied(source: &Function, suffix: &str) -> Function {
    let mut derived = source.clone();
    derived.name = format!("{}_{suffix}", source.name);
    derived.body = derived.new_region(&[]);
    derived
}

/// Adds a parameter, under a name that no other has.
fn add_parameter(function: &mut Function, mut name: String, value: ValueId) {
    while function.inputs().any(|input| input.name == name) {
        name.push('_');
    }
    function.array_mut(value).into_iter().for_each(|array| array.name.clone_from(&name));
    function.params.push(Input { name, value });
}

fn parameter_name(function: &Function, value: ValueId) -> &str {
    function.params.iter().find(|param| param.value == value).map_or("", |param| &param.name)
}
