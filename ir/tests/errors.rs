//! Every wrong text gets a message that names the cause and marks the place.

use wavefit_ir::{ErrorKind, Module, limits};

fn in_kernel(body: &str) -> String {
    format!("kernel k(a: f32, m: i32, x: [f32; n], y: mut [f32; n], bytes: mut [u8; 4]) {{\n{body}\n}}")
}

fn transcript(texts: impl IntoIterator<Item = String>) -> String {
    let render =
        |text: String| Module::parse("k.wf", &text).err().unwrap_or_else(|| panic!("accepted: {text}")).render();
    // The blank line of the gutter only takes room here.
    texts.into_iter().map(|text| render(text).replace("\n  |\n", "\n") + "\n\n").collect()
}

#[test]
fn statements() {
    insta::assert_snapshot!(transcript(
        [
            "y[0] = 1.0",
            "y[0] = a +;",
            "y[0] = a × 2;",
            "/* é",
            "print(\"open);",
            "let mut s = 1;",
            "a + 1;",
            "y[0][1] = a;",
            "let b = 0 < m < 9;",
            "let v = 12abc;",
            "let v: u8 = 256;",
            "let v: u32 = -1;",
            "let v = m + 1.5;",
            "y[0] = 1e39;",
            "y[0] = 1e-60;",
            "y[0] = 1 / 2;",
            "y[0] = a * sqrt(3 / 2);",
            "let v = 300 as u8;",
            "let v: f33 = 1;",
            "y[0] = a * m;",
            "y[0] = m;",
            "y[a] = a;",
            "y[0, 0] = a;",
            "a[0] = 1;",
            "x[0] = a;",
            "a = 1;",
            "y[0] = x;",
            "if m { }",
            "y[0] = sqr(a);",
            "y[0] = byte[0];",
            "y[0] = min(a);",
            "let v = sin(m);",
            "let v = a << 1;",
            "let v = m as bool;",
            "let v = a as f8e4m3 + 1;",
            "let v = f32_from_bits(m);",
            "let (p, q) = (1, 2, 3);",
            "let v = device_fence();",
            "for i in m..n { }",
            "for i in n { }",
            "break;",
            "for i in 0..n { break 'outer; }",
            "return 1;",
            "var w: [f32; -1];",
            "parallel for i in 0..n { var w: [f64; 9999, 9999]; }",
            "print(\"{} {}\", a);",
            "print(\"{:.2}\", a);",
            "print(a);",
            "assert(m, \"no\");",
            "atomic_add(bytes[0], 1);",
            "atomic_and(y[0], a);",
            "atomic_add(a, 1);",
            "parallel for i in 0..n { var w: [i32; 1]; atomic_add(w[0], 1); }",
            "if a > 0 { let t = 1; } y[t] = a;",
        ]
        .map(in_kernel)
    ));
}

#[test]
fn parallel_loops() {
    insta::assert_snapshot!(transcript(
        [
            "parallel for i in 0..n { break; }",
            "parallel for i in 0..n { return; }",
            "parallel for i in 0..n { parallel for j in 0..n { } }",
            "var s = 0; parallel for i in 0..n { s += 1; }",
            "parallel for (i, j) in (0..n) { }",
            "parallel for i in 0..a { }",
            "parallel for i in 0..n block(a) { }",
            "parallel for i in 0..n block(2048) { }",
            "parallel for i in 0..n block(8, 8) { }",
            "parallel for i in 0..n grid(0) { }",
            "parallel for i in 0..n { barrier(); }",
            "shared t: [f32; 4];",
            "parallel for i in 0..n block(64) { y[thread_id(1)] = a; }",
            "parallel for i in 0..100 block(64) { barrier(); }",
        ]
        .map(in_kernel)
    ));
}

#[test]
fn items() {
    insta::assert_snapshot!(transcript(
        [
            "kernal k() {}",
            "kernel k() {",
            "kernel k() {} fn k() {}",
            "kernel k(x: f32, x: f32) {}",
            "kernel k(n: i64, x: [f32; n]) {}",
            "kernel k(x: [f32; n, n + 1]) {}",
            "fn f() { g(); } fn g() { f(); }",
            "const A: i64 = B; const B: i64 = A;",
            "const A: i64 = f(); fn f() -> i64 { while true { } }",
            "fn f(a: i32) -> i32 { if a > 0 { return 1; } }",
            "fn f() { parallel for i in 0..4 { } }",
            "kernel a() {} kernel b() { a(); }",
            "fn f(x: mut [f32; n]) {} kernel k(x: [f32; 2]) { f(x); }",
            "fn f(x: [f32; 3]) {} kernel k(x: [f32; 2]) { f(x); }",
            "fn f() { barrier(); } kernel k() { parallel for i in 0..4 { f(); } }",
            "fn f(x: mut [i32; n]) { atomic_add(x[0], 1); } kernel k() { parallel for i in 0..1 { var w: [i32; 1]; f(w); } }",
        ]
        .map(String::from)
    ));
}

/// On a stack far smaller than a thread's default.
fn outcome(text: String) -> Result<(), ErrorKind> {
    let parse = move || Module::parse("k.wf", &text).map(drop).map_err(|error| error.kind().clone());
    std::thread::Builder::new().stack_size(128 << 10).spawn(parse).unwrap().join().unwrap()
}

#[test]
fn nesting_is_taken_up_to_the_limit_and_refused_past_it() {
    let shapes: [fn(usize) -> String; 7] = [
        |depth| in_kernel(&format!("y[0] = {}a{};", "(".repeat(depth), ")".repeat(depth))),
        |depth| in_kernel(&format!("y[0] = {}a;", "-".repeat(depth))),
        |depth| in_kernel(&format!("y[0] = a{};", " as f32".repeat(depth))),
        |depth| in_kernel(&format!("y[0] = {}a{};", "abs(".repeat(depth), ")".repeat(depth))),
        |depth| in_kernel(&format!("{}{}", "{".repeat(depth), "}".repeat(depth))),
        |depth| {
            in_kernel(&format!(
                "{}y[0] = {}a{};{}",
                "if a > 0 {".repeat(depth),
                "abs(".repeat(depth),
                ")".repeat(depth),
                "}".repeat(depth)
            ))
        },
        |depth| {
            (0..depth).map(|level| format!("fn f{level}() {{ f{}(); }}", level + 1)).collect::<String>()
                + &format!("fn f{depth}() {{}}")
        },
    ];
    for shape in shapes {
        assert_eq!(outcome(shape(limits::NESTING - 1)), Ok(()));
        for depth in [limits::NESTING + 1, 100_000] {
            assert!(matches!(outcome(shape(depth)), Err(ErrorKind::Limit { limit: limits::NESTING, .. })));
        }
    }
}

#[test]
fn long_flat_code_is_no_nesting() {
    assert_eq!(outcome(in_kernel(&format!("y[0] = a{};", " + a * a".repeat(50_000)))), Ok(()));
    assert_eq!(
        outcome(in_kernel(&format!("if m == 0 {{ }}{}", " else if m == 1 && a > 0 { y[0] = a; }".repeat(5000)))),
        Ok(())
    );
}

#[test]
fn size_past_the_limit_is_refused() {
    let doubling: String = (0..40).map(|level| format!("fn f{}() {{ f{level}(); f{level}(); }}", level + 1)).collect();
    assert!(matches!(outcome(doubling + "fn f0() {}"), Err(ErrorKind::Limit { limit: limits::OPERATIONS, .. })));
    assert!(matches!(
        outcome(" ".repeat(limits::SOURCE_BYTES + 1)),
        Err(ErrorKind::Limit { limit: limits::SOURCE_BYTES, .. })
    ));
}

#[test]
fn views() {
    insta::assert_snapshot!(transcript(
        [
            "let v = a[1..];",
            "let v = x[0.., 1];",
            "let v = x[a..];",
            "y[0..2] = a;",
            "let v = x[1..]; v[0] = a;",
            "let v = select(m > 0, x, y); v[0] = a;",
            "let v = select(m > 0, x, bytes);",
            "let v = select(m > 0, x, a);",
            "let v = select(m, x, y);",
            "var v = y; v = x;",
            "var v = x; v = a;",
            "var v = a; v = x;",
            "var v = x; v += x;",
            "var v = x; var w: [f32; 2]; v = w;",
            "var v = x; parallel for i in 0..n { v = y; }",
            "let v = len(a);",
            "let v = len(x, 1);",
            "let v = len(x, m);",
            "let v = len();",
        ]
        .map(in_kernel)
    ));
}

#[test]
fn arrays() {
    let in_bodies = [
        "var t: [f32; a];",
        "parallel for i in 0..n { temporary t: [f32; 2]; }",
        "const W: [f32; 2] = [1.0];",
        "const W: [f32; 2] = [1.0, a];",
        "const W: [f32; 2, 1] = [[1.0], 2.0];",
        "const W: [f32; n] = [1.0];",
        "const W: [f32; 1] = [1.0]; W[0] = a;",
        "let v = [1, 2];",
        "let p = &a;",
        "let p = &x[0]; p[] = a;",
        "let p = &x[0]; let v = p[0];",
        "let v = a as [u32];",
        "let v = &x[0] as [u8];",
        "atomic_add(bytes[0], 1);",
        "@\"dsl.py\":x:1 y[0] = a;",
    ];
    let items = [
        "extern kernel k();",
        "extern fn f(x: [f32; 2]);",
        "extern pure fn f(x: [f32]);",
        "extern fn f() -> (f32, f32);",
        "extern fn f(v: f32x2);",
        "extern pure fn f() -> f32; const C: f32 = f();",
        "extern fn f(p: mut [f32]); kernel k() { parallel for i in 0..1 { var w: [f32]; f(w); } }",
    ];
    insta::assert_snapshot!(transcript(in_bodies.map(in_kernel).into_iter().chain(items.map(String::from))));
}

#[test]
fn structs_and_vectors() {
    let in_bodies = [
        "let w = v + f32x2();",
        "let w = v + 1i32;",
        "let w = v.w;",
        "let w = v[3];",
        "v.x = 1.0;",
        "let w = f32x3(1, 2);",
        "let w = f32x65();",
        "let w = v as f64x3;",
        "if v > 0 {}",
        "let q = P(v, 1.5);",
        "let q = p[0].idd;",
        "let q = p[0] + p[1];",
        "p[0] = v;",
        "p[0, 1].id = 1;",
        "atomic_add(p[0], P());",
        "p[0].at[3] = 1.0;",
        "var q = P(); q = 1;",
        "let q: P = v;",
        "let q = v.x.y;",
        "let q = first(p[0]);",
        "let q = p as [u8];",
        "return v;",
    ];
    let with_structs = |body| {
        format!(
            "struct P {{ at: f32x3, id: i32 }} fn first(all: [P; n]) -> P {{ return all[0]; }}\nkernel k(v: f32x3, p: mut [P; n]) -> P {{\n{body}\n}}"
        )
    };
    let items = [
        "struct S {}",
        "struct S { a: f32, a: f32 }",
        "struct S { a: T } struct T { b: S }",
        "struct f32x2 { a: f32 }",
        "kernel k(v: f32x2, v_1: f32) {}",
    ];
    insta::assert_snapshot!(transcript(in_bodies.map(with_structs).into_iter().chain(items.map(String::from))));
}

#[test]
fn a_const_pays_for_its_time_and_its_memory() {
    let repeating = |count: u32, statement: &str| {
        format!("fn f() -> i64 {{ var s = 0; for i in 0..{count} {{ {statement} }} return s; }} const C: i64 = f();")
    };
    let large = repeating(100_000, "var w: [i64; 2000000]; w[i] = i; s += w[i] + w[i / 2 + 1];");
    let module = Module::parse("k.wf", &(large + "kernel k() -> i64 { return C; }")).unwrap();
    assert!(module.to_string().contains("return 4999950003;"), "{module}");

    let long = format!("fn long(a: i64) -> i64 {{ if a >= 0 {{ return a; }} return a{}; }}", " * a".repeat(20_000));
    let variables = String::from_iter((0..2000).map(|number| format!("var v{number} = 0;")));
    let changes = String::from_iter((0..2000).map(|number| format!("v{number} += v{number};")));
    let tree = String::from_iter((0..18).map(|level| format!("fn t{}() {{ t{level}(); t{level}(); }}", level + 1)));
    for text in [
        repeating(100_000, "s += long(i);") + &long,
        repeating(1000, &format!("print(\"{}\");", "long ".repeat(100_000))),
        repeating(1, &format!("{variables} for j in 0..100000 {{ if j < 0 {{ {changes} }} }}")),
        repeating(1, "t18();") + &tree + "fn t0() { var w: [u8; 1024]; w[0] = 1; }",
    ] {
        let message = outcome(text).unwrap_err().to_string();
        assert!(message.starts_with("the const `C` ran past its limit"), "{message}");
    }
    let again = String::from_iter((0..9).map(|number| format!("const D{number}: i64 = f();")));
    let message = outcome(repeating(10_000, "s += long(i);") + &long + &again).unwrap_err().to_string();
    assert!(message.contains("ran past the file's limit"), "{message}");
}
