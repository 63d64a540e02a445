//! The builder, used well and misused.

use wavefit_ir::{Builder, ErrorKind, Module, ParallelRange, Result, Scalar, Source, Value};

#[test]
fn it_makes_the_same_ir_as_the_text() -> Result<()> {
    let mut module = Module::new();
    let mut b = module.build_function("halves");
    let v = b.parameter("v", Scalar::I32)?;
    b.returns(&[Scalar::I32, Scalar::I32]);
    let (quotient, remainder) = (b.div(v, 2)?, b.rem(v, 2)?);
    b.return_values(&[quotient, remainder])?;
    let halves = b.finish()?;

    let mut b = module.build_kernel("ones");
    let n = b.size("n")?;
    let x = b.array_parameter("x", Scalar::I32, &[n, 2.into()])?;
    let total = b.mut_array_parameter("total", Scalar::I32, &[1.into()])?;
    b.parallel(ParallelRange::new(0, n).by(0, 2).block([32, 2]).grid(9), |b, indices| {
        let first = b.load(x, indices)?;
        let (rest, count) = (b.variable("rest", first)?, b.variable("count", 0)?);
        let is_left = |b: &mut Builder<'_>| b.get(rest).and_then(|rest| b.gt(rest, 0));
        b.while_loop(is_left, |b| {
            let (value, counted) = (b.get(rest)?, b.get(count)?);
            let parts = b.call(halves, &[value])?;
            let counted = b.add(counted, parts[1])?;
            b.set(rest, parts[0])?;
            b.set(count, counted)
        })?;
        let count = b.get(count)?;
        b.atomic_add(total, &[0i64.into()], count).map(drop)
    })?;
    b.finish()?;

    let text = "fn halves(v: i32) -> (i32, i32) { return (v / 2, v % 2); }
        kernel ones(x: [i32; n, 2], total: mut [i32; 1]) {
            parallel for (i, j) in (0..n, 0..2) block(32, 2) grid(9) {
                var (rest, count) = (x[i, j], 0i32);
                while rest > 0 { let (q, r) = halves(rest); rest = q; count += r; }
                atomic_add(total[0], count);
            }
        }";
    assert_eq!(module.to_string(), Module::parse("ones.wf", text)?.to_string());
    insta::assert_snapshot!(module.to_string());
    Ok(())
}

#[test]
fn an_error_names_the_dsls_own_place_and_the_builder_goes_on() -> Result<()> {
    let source = Source::new("model.py", "def f(a):\n    return a + 1.5\n");
    let mut module = Module::new();
    let mut b = module.build_kernel("f");
    let a = b.parameter("a", Scalar::I32)?;
    let error = b.at(source.location(2, 12, 7)).if_then(true.into(), |b| b.add(a, 1.5f32).map(drop)).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::MixedTypes { left: Scalar::I32, right: Scalar::F32, .. }));
    assert!(
        error.render().ends_with(" --> model.py:2:12\n  |\n2 |     return a + 1.5\n  |            ^^^^^^^"),
        "{}",
        error.render()
    );
    assert_eq!(source.location(2, 12, u32::MAX).length(), 7);
    for (line, column) in [(0, 0), (2, 99), (99, 1), (u32::MAX, u32::MAX)] {
        let error = b.at(source.location(line, column, u32::MAX)).not(1.5f32).unwrap_err();
        assert!(error.render().ends_with(&format!("--> model.py:{line}:{column}")));
    }
    b.finish().map(drop)
}

#[test]
fn a_place_can_be_borrowed_taken_from_rust_or_held_for_a_while() {
    let outer = Source::new("model.py", "").location(3, 1, 1);
    let mut module = Module::new();
    let mut b = module.build_kernel("f");
    let place = |error: wavefit_ir::Error| error.location().unwrap().source().name().to_owned();
    let inner = b.at(&outer).within(std::panic::Location::caller(), |b| b.not(1.5f32));
    assert_eq!(place(inner.unwrap_err()), file!());
    assert_eq!(place(b.not(1.5f32).unwrap_err()), "model.py");
}

#[test]
fn operators_can_be_applied_by_name() -> Result<()> {
    let mut module = Module::new();
    let mut b = module.build_kernel("f");
    assert_eq!(b.operation("sub", &[7.into(), 2.into()])?, Some(5.into()));
    assert_eq!(
        b.operation("cast", &[7.into()]).unwrap_err().to_string(),
        "unknown operation `cast`; did you mean `cbrt`?"
    );
    Ok(())
}

#[test]
fn misuse_is_an_error() -> Result<()> {
    let mut other = Module::new();
    let mut stranger = other.build_function("stranger");
    let (foreign_value, foreign_loop) = (stranger.parameter("p", Scalar::I32)?, stranger.begin_loop()?);
    stranger.end()?;
    let foreign_callee = stranger.finish()?;

    let mut module = Module::new();
    let mut b = module.build_kernel("k");
    let own = b.parameter("p", Scalar::I32)?;
    let ended = b.begin_for(0, own)?;
    let (closed, inner) = (b.innermost_loop()?, b.variable("inner", 1)?);
    b.end()?;
    let none: [Value; 0] = [];
    let messages = [
        b.neg(foreign_value).map(drop),
        b.neg(ended).map(drop),
        b.set(inner, 2),
        b.break_loop(closed),
        b.continue_loop(foreign_loop),
        b.innermost_loop().map(drop),
        b.call(foreign_callee, &[own]).map(drop),
        b.end(),
        b.begin_else(),
        b.if_then(true.into(), |b| b.end()),
        b.if_then(true.into(), |b| b.begin_loop().map(drop)),
        b.parameter("p", Scalar::F32).map(drop),
        b.parameter("two words", Scalar::F32).map(drop),
        b.array_parameter("x", Scalar::F32, &[own]).map(drop),
        b.load(own, &none).map(drop),
        b.builtin("atomic_add", &none).map(drop),
        b.builtin("sine", &[own]).map(drop),
        b.float_from_bits(1u32, Scalar::I32).map(drop),
    ];
    let mut messages: Vec<_> = messages.into_iter().map(|outcome| outcome.unwrap_err().to_string()).collect();
    b.begin_loop()?;
    messages.push(b.finish().unwrap_err().to_string());
    let mut b = module.build_kernel("k");
    b.size("n")?;
    messages.push(b.finish().unwrap_err().to_string());
    messages.push(module.build_kernel("").finish().unwrap_err().to_string());
    assert_eq!(module.kernels().count(), 0);
    insta::assert_snapshot!(messages.join("\n"));
    Ok(())
}
