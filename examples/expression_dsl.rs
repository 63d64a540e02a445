//! A tiny array language that embeds Wavefit.
//!
//! Operators build a lazy expression. `evaluate` and `sum` turn the whole of it into one kernel through [`Builder`], so
//! no array is made for a step between. Each node remembers the line of Rust that made it, and errors point there.

use std::fs;
use std::ops::{Add, Div, Mul, Sub};
use std::panic::Location;
use std::rc::Rc;

use wavefit::{
    Argument, Array, Builder, Device, Element, Kernel, KernelError, Module, Options, ParallelRange, Result, Scalar,
    Source, Value,
};

type Built<T> = std::result::Result<T, KernelError>;
type Binary = fn(&mut Builder<'_>, Value, Value) -> Built<Value>;

/// A one-dimensional array that has not been computed yet.
#[derive(Clone)]
struct Expr {
    node: Rc<Node>,
    place: &'static Location<'static>,
}

enum Node {
    Input(Array),
    Sqrt(Expr),
    Cast(Expr, Scalar),
    WithNumber(Binary, Expr, f32),
    WithArray(Binary, Expr, Expr),
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator<Expr> for Expr {
            type Output = Expr;
            #[track_caller]
            fn $method(self, other: Expr) -> Expr {
                Expr::new(Node::WithArray(|builder, a, b| builder.$method(a, b), self, other))
            }
        }

        impl $operator<f32> for Expr {
            type Output = Expr;
            #[track_caller]
            fn $method(self, number: f32) -> Expr {
                Expr::new(Node::WithNumber(|builder, a, b| builder.$method(a, b), self, number))
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Expr {
    #[track_caller]
    fn new(node: Node) -> Expr {
        Expr { node: Rc::new(node), place: Location::caller() }
    }

    #[track_caller]
    fn upload<T: Element>(device: &Device, values: &[T]) -> Result<Expr> {
        Ok(Expr::new(Node::Input(device.upload(values, &[values.len()])?)))
    }

    #[track_caller]
    fn sqrt(self) -> Expr {
        Expr::new(Node::Sqrt(self))
    }

    #[track_caller]
    fn cast(self, ty: Scalar) -> Expr {
        Expr::new(Node::Cast(self, ty))
    }

    /// Computes every element.
    #[track_caller]
    fn evaluate<T: Element>(&self, device: &Device) -> Result<Vec<T>> {
        self.run(device, &device.allocate(T::TYPE, &[self.length()])?, |builder, output, index, element| {
            builder.store(output, &[index], element)
        })
    }

    /// Adds the elements up.
    #[track_caller]
    fn sum<T: Element>(&self, device: &Device) -> Result<T> {
        let total = self.run(device, &device.zeros(T::TYPE, &[1])?, |builder, output, _, element| {
            builder.atomic_add(output, &[0i64.into()], element).map(drop)
        });
        Ok(total?.remove(0))
    }

    fn length(&self) -> usize {
        match &*self.node {
            Node::Input(array) => array.shape()[0],
            Node::Sqrt(a) | Node::Cast(a, _) | Node::WithNumber(_, a, _) | Node::WithArray(_, a, _) => a.length(),
        }
    }

    /// Builds and launches a kernel that hands the output, each index and each element to `consume`.
    #[track_caller]
    fn run<T: Element>(
        &self,
        device: &Device,
        output: &Array,
        consume: fn(&mut Builder<'_>, Value, Value, Value) -> Built<()>,
    ) -> Result<Vec<T>> {
        let (mut module, here) = (Module::new(), locate(Location::caller()));
        let mut builder = module.build_kernel("expression");
        let output_length = builder.at(here.clone()).size("output_length")?;
        let result = builder.mut_array_parameter("output", output.ty(), &[output_length])?;

        let mut arguments = vec![output.into()];
        let (length, element) = self.declare(&mut builder, &mut arguments)?;
        builder.at(here.clone()).parallel(ParallelRange::new(0, length), |builder, indices| {
            let element = element(builder, indices[0])?;
            consume(builder.at(here), result, indices[0], element)
        })?;
        builder.finish()?;

        Kernel::new(device, &module, "expression", &Options::default())?.launch(&arguments)?;
        output.to_vec()
    }

    /// Emits what belongs before the loop. Gives the length, and what emits an element inside the loop.
    fn declare<'a>(&'a self, builder: &mut Builder<'_>, arguments: &mut Vec<Argument<'a>>) -> Built<(Value, Emit)> {
        let here = locate(self.place);
        Ok(match &*self.node {
            Node::Input(array) => {
                let length = builder.at(here.clone()).size(&format!("length{}", arguments.len()))?;
                let input = builder.array_parameter(&format!("input{}", arguments.len()), array.ty(), &[length])?;
                arguments.push(array.into());
                (length, Box::new(move |builder, index| builder.at(here).load(input, &[index])))
            }
            Node::Sqrt(a) => {
                let (length, a) = a.declare(builder, arguments)?;
                (length, Box::new(|builder, index| a(builder, index).and_then(|a| builder.at(here).sqrt(a))))
            }
            &Node::Cast(ref a, ty) => {
                let (length, a) = a.declare(builder, arguments)?;
                (length, Box::new(move |builder, index| a(builder, index).and_then(|a| builder.at(here).cast(a, ty))))
            }
            &Node::WithNumber(apply, ref a, number) => {
                let (length, a) = a.declare(builder, arguments)?;
                let emit: Emit = Box::new(move |builder, index| {
                    let a = a(builder, index)?;
                    apply(builder.at(here), a, number.into())
                });
                (length, emit)
            }
            &Node::WithArray(apply, ref a, ref b) => {
                let ((length, a), (other, b)) = (a.declare(builder, arguments)?, b.declare(builder, arguments)?);
                let agree = builder.at(here.clone()).eq(length, other)?;
                builder.assert(agree, "the operands have {} and {} elements", &[length, other])?;
                let emit: Emit = Box::new(move |builder, index| {
                    let (a, b) = (a(builder, index)?, b(builder, index)?);
                    apply(builder.at(here), a, b)
                });
                (length, emit)
            }
        })
    }
}

/// Emits the element at an index.
type Emit = Box<dyn FnOnce(&mut Builder<'_>, Value) -> Built<Value>>;

/// Where the file cannot be read, as in an installed program, a message names the place but shows no line.
fn locate(place: &Location<'_>) -> wavefit::Location {
    let text = fs::read_to_string(place.file()).unwrap_or_default();
    Source::new(place.file(), &text).location(place.line(), place.column(), 1)
}

fn main() -> Result<()> {
    let device = Device::open("auto")?;
    println!("running on {}", device.info().name);

    let steps = Expr::upload(&device, &Vec::from_iter(0..1000))?;
    let (x, y) = (steps.clone().cast(Scalar::F32) * 3.0, steps.clone().cast(Scalar::F32) * 4.0);
    let distance = (x.clone() * x.clone() + y.clone() * y).sqrt();
    let distances = distance.evaluate::<f32>(&device)?;
    assert!((0..1000).all(|step| (distances[step] - 5.0 * step as f32).abs() <= 1e-3));
    println!("the first distances are {:?}", &distances[..4]);

    let total = (steps.clone() * steps.clone() - steps.clone()).sum::<i32>(&device)?;
    assert_eq!(total, (0..1000).map(|step| step * step - step).sum());
    let mean = (distance / 1000.0).sum::<f32>(&device)?;
    assert!((mean - 2497.5).abs() < 0.1);
    println!("the mean distance is {mean:.1}");

    // One mistake is found while the kernel is built, and one when it runs. Both point at the line that made them.
    let three = Expr::upload(&device, &[1.0f32, 2.0, 3.0])?;
    let mixed_types = (x.clone() + steps, line!());
    let mixed_lengths = (x * three, line!());
    for (mistake, line) in [mixed_types, mixed_lengths] {
        let error = mistake.evaluate::<f32>(&device).unwrap_err();
        assert_eq!(error.location().map(|place| (place.source().name(), place.line())), Some((file!(), line)));
        println!("\nas it should be, this is refused:\n{}", error.render());
    }
    Ok(())
}

#[test]
fn its_results_and_error_places_are_right() -> Result<()> {
    main()
}
