//! What is chosen where there is no derivative, and what a kernel or a caller can choose.

use wavefit::{Differentiation, Mode, Module, differentiate};

use super::{gradient, holds};

fn of(expression: &str, x: &[f64]) -> Vec<f64> {
    gradient(&format!("return {expression};"), x).unwrap()
}

#[test]
fn kinks_and_ties() {
    assert_eq!(of("abs(x[0]) + copysign(x[1], -1.0) + hypot(x[2], x[3])", &[0.0; 4]), [0.0; 4]);
    assert_eq!(of("min(x[0], x[1]) + max(x[2], x[3])", &[2.0; 4]), [1.0, 0.0, 1.0, 0.0]);
    assert_eq!(of("max(x[0], x[1])", &[f64::NAN, 1.0]), [0.0, 1.0]);
    assert_eq!(of("clamp(x[0], x[1], x[2])", &[1.0, 1.0, 1.0]), [1.0, 0.0, 0.0]);
    assert_eq!(of("floor(x[0]) + ceil(x[0]) + trunc(x[0]) + round(x[0]) + (x[0] as i64) as f64", &[2.0]), [0.0]);
    assert_eq!(of("pow(x[0], x[1]) + pow(x[2], 0.0) + pow(x[3], 2.0)", &[0.0, 2.0, 0.0, -3.0]), [0.0, 0.0, 0.0, -6.0]);
    assert_eq!(of("sqrt(x[0])", &[0.0]), [f64::INFINITY]);
}

#[test]
fn one_thread_wins_a_tie() {
    let x = [1.0, 3.0, 3.0, 2.0];
    for extreme in [
        "parallel for i in 0..n { atomic_max(m[], x[i]); }",
        "parallel for i in 0..n block(4) { let most = block_max(x[i]); if i == 3 { m[] = most; } }",
        "parallel for i in 0..n block(4) { let most = wave_max(x[i]); if i == 3 { m[] = most; } }",
    ] {
        assert_eq!(gradient(&format!("var m: [f64]; {extreme} return m[];"), &x).unwrap(), [0.0, 1.0, 0.0, 0.0]);
    }
    let body = "var m: [f64]; m[] = x[3]; parallel for i in 0..3 { atomic_min(m[], x[i]); } return m[];";
    assert_eq!(gradient(body, &[2.0, 1.0, 2.0, 1.0]).unwrap(), [0.0, 0.0, 0.0, 1.0]);
}

#[test]
fn what_is_not_chosen_gives_no_nan() {
    assert_eq!(of("select(x[0] > 0.0, x[1] * sqrt(x[0]), x[0])", &[-1.0, 2.0]), [1.0, 0.0]);
    let body = "let inverse = x[1] / x[0]; if x[0] == 0.0 { return x[1]; } return inverse;";
    assert_eq!(gradient(body, &[0.0, 2.0]).unwrap(), [0.0, 1.0]);
}

#[test]
fn a_derivative_can_be_stopped_or_given() {
    assert_eq!(of("x[0] * stop_gradient(x[0])", &[3.0]), [3.0]);
    assert_eq!(of("with_slope(with_slope(round(x[0] * x[1]), x[0], x[1]), x[1], x[0])", &[1.5, 2.5]), [2.5, 1.5]);
    // Second derivatives follow the slope.
    let source = "kernel k(x: [f64; n], y: mut [f64; n]) { parallel for i in 0..n {
        let cube = stop_gradient(x[i] * x[i] * x[i]);
        y[i] = with_slope(f64_from_bits(to_bits(cube)), x[i], 3.0 * x[i] * x[i]); } }";
    holds(source, 4);
}

#[test]
fn constants_have_no_derivative() {
    let source = "struct Body { id: i32, mass: f32 }
        kernel k(a: f32, x: [f32; n], at: [i32; n], bodies: [Body; n], y: mut [f32; n]) -> (i64, f32) {
            parallel for i in 0..n { y[i] = a * x[at[i]] * bodies[i].mass; }
            return (n, a);
        }";
    let module = Module::parse("k.wf", source).unwrap();
    let added = |mode, constant: &str| {
        let mut request = Differentiation::new(mode);
        request.constants.push(constant.into());
        let derivative = differentiate(&module, "k", &request).map_err(|error| error.to_string())?;
        let signature = derivative.module.signature(&derivative.kernel).unwrap();
        let names = Vec::from_iter(signature.parameters[5..].iter().map(|own| own.name.as_str())).join(" ");
        Ok::<_, String>((derivative.kernel, derivative.parameters, names, signature.results.len()))
    };
    let names = "a_adjoint bodies_adjoint y_adjoint result_1_adjoint";
    assert_eq!(added(Mode::Reverse, "x"), Ok(("k_reverse".into(), vec![0, 3, 4], names.into(), 0)));
    let names = "x_tangent bodies_tangent y_tangent";
    assert_eq!(added(Mode::Forward, "a"), Ok(("k_forward".into(), vec![1, 3, 4], names.into(), 3)));
    assert_eq!(
        added(Mode::Forward, "bodis"),
        Err("k.wf:2:16: unknown parameter `bodis`; did you mean `bodies`?".into())
    );
}
