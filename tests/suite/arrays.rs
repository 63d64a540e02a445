//! Temporaries, tables, structs and bytes as other types, where they meet launches. `tests/language` has their meaning.

use wavefit::{Array, Bundle, BundleBuilder, Device, Known, Options, Scalar};
use wavefit_hip_stand_in::StandIn;

use crate::language::{expected, shape};
use crate::support::{compile, cpu, emulator, kernel, language_file, options, parse, trace};

const REVERSING: &str = "kernel reverse(x: mut [f32; n]) {
    var t: [f32; n];
    parallel for i in 0..n { t[i] = x[n - 1 - i]; }
    parallel for i in 0..n { x[i] = t[i]; }
}";

fn counting(device: &Device, length: usize) -> Array {
    device.upload(&Vec::from_iter((0..length).map(|own| own as f32)), &[length]).unwrap()
}

#[test]
fn kernels_share_their_temporaries_and_a_repeated_launch_allocates_nothing() {
    let hip = StandIn::new("gfx942");
    let device = Device::open_hip_library(hip.path(), 0).unwrap();
    let kernels = [(); 2].map(|()| kernel(&device, REVERSING, &Options::default()));
    let [short, long] = [100, 5000].map(|length| counting(&device, length));
    kernels[0].launch(&[(&long).into()]).unwrap();
    let allocations = hip.calls("hipMalloc");
    for (own, x) in [(1, &short), (0, &short), (1, &long), (0, &long)] {
        // The temporary is written whole, so nothing zeroes it.
        assert_eq!(trace(&kernels[own], &[x.into()]).shapes.len(), 2);
    }
    assert_eq!((hip.calls("hipMalloc"), hip.calls("hipFree")), (allocations, 0));
    assert_eq!((short.to_vec::<f32>().unwrap()[1], long.to_vec::<f32>().unwrap()[1]), (1.0, 4998.0));
}

#[test]
fn streams_and_graphs_have_temporaries_of_their_own() {
    let hip = StandIn::new("gfx942");
    let device = Device::open_hip_library(hip.path(), 0).unwrap();
    let (reverse, streams) =
        (kernel(&device, REVERSING, &Options::default()), [(); 2].map(|()| device.create_stream().unwrap()));
    let arrays = [(); 3].map(|()| counting(&device, 300));
    let allocations = hip.calls("hipMalloc");
    let graph = streams[0]
        .capture(|| (0..3).try_for_each(|_| reverse.launch_on(&streams[0], &[(&arrays[2]).into()]).map(drop)))
        .unwrap();
    streams.iter().zip(&arrays).for_each(|(stream, x)| _ = reverse.launch_on(stream, &[x.into()]).unwrap());
    assert_eq!(hip.calls("hipMalloc") - allocations, 3);
    reverse.launch_on(&streams[0], &[(&counting(&device, 90_000)).into()]).unwrap();
    drop(reverse);
    graph.launch(&streams[1]).unwrap();
    arrays.iter().for_each(|x| assert_eq!(x.to_vec::<f32>().unwrap()[..2], [299.0, 298.0]));
}

#[test]
fn what_cannot_be_provided_is_an_error_with_its_place() {
    let device = emulator("gfx942");
    let bytes = device.zeros(Scalar::U8, &[4, 9]).unwrap();
    let error = |body: &str, x: &Array, checked: bool| {
        let text = format!("kernel k(x: mut [u8; n, m]) {{\n{body}\n}}");
        let own = wavefit::Kernel::new(&device, &parse(&text), "k", &options(|own| own.checked = checked));
        own.and_then(|own| own.launch(&[x.into()])).unwrap_err().to_string()
    };
    let words = "let w = x as [u32]; w[0, 0] = 1;";
    insta::assert_snapshot!(
        [
            error("var t: [f32; n << 60, m]; x[0, 0] = t[n, 0] as u8;", &bytes, false),
            error(words, &bytes, false),
            error(words, &bytes.slice(1, 0..8, 2).unwrap(), false),
            error("let w = x[.., 0] as [u32]; w[0] = 1;", &bytes, false),
            error(
                "let w = x[0, n - 2..] as [u32]; w[0] = 1;",
                &bytes.slice(0, 0..4, 4).unwrap().view(0, &[4, 8], &[8, 1]).unwrap(),
                true
            ),
            error("const W: [u8; 2] = [1, 2]; x[0, 0] = W[n];", &bytes, true),
            error("parallel for i in 0..n { var w: [u8; m]; x[i, 0] = w[0]; }", &bytes, false),
            error(
                "parallel for i in 0..64 block(64) { shared s: [u32; 2]; atomic_add(s[0], (s as [u8])[1] as u32); }",
                &bytes,
                false
            ),
        ]
        .join("\n")
    );
}

#[test]
fn pinned_arguments_shape_a_block_and_its_arrays() {
    let text = "kernel reverse(threads: i32, x: mut [f32; n]) {
        parallel for i in 0..n block(threads) {
            shared tile: [f32; threads, 2];
            var own: [f32; threads / 8];
            own[threads / 8 - 1] = x[i];
            tile[thread_id(0), 1] = own[len(own) - 1];
            barrier();
            x[i] = tile[len(tile) - 1 - thread_id(0), 1];
        }
    }";
    for (device, threads) in [(emulator("gfx1100"), 8), (emulator("gfx942"), 96), (cpu(), 48)] {
        let (own, x) = (
            kernel(&device, text, &options(|own| own.pinned.push(("threads".into(), threads.into())))),
            counting(&device, 96),
        );
        own.launch(&[threads.into(), (&x).into()]).unwrap();
        assert_eq!(x.to_vec::<f32>().unwrap()[..2], [(threads - 1) as f32, (threads - 2) as f32]);
    }
}

#[test]
fn a_table_at_constant_indices_costs_what_its_numbers_do() {
    let [table, numbers] =
        ["for k in 0..3 { s += W[k] * x[i + k]; }", "s += 1.5 * x[i]; s += 2.0 * x[i + 1]; s += 4.0 * x[i + 2];"].map(
            |sum| {
                let text = format!(
                    "const W: [f32; 3] = [1.5, 2.0, 4.0];
            kernel k(x: [f32; n], y: mut [f32; n]) {{ parallel for i in 0..n - 2 {{ var s = 0.0; {sum} y[i] = s; }} }}"
                );
                let code =
                    compile(&parse(&text), "gfx942", &Options::default(), &Known::new().size("n", 1 << 20)).unwrap();
                String::from_iter(code.tasks().map(|(task, _)| task.assembly().unwrap()))
            },
        );
    assert_eq!(table, numbers);
}

#[test]
fn the_host_and_the_kernel_agree_on_a_struct() {
    #[derive(Clone, Copy)]
    #[repr(C)]
    struct Body {
        flag: u8,
        position: [f32; 3],
        charge: i16,
        mass: f64,
    }

    let text = "struct Body { flag: u8, position: f32x3, charge: i16, mass: f64 }
        kernel k(all: mut [Body; n], like: Body) -> Body { parallel for i in 0..n { all[i].mass = like.mass + i as f64; } return all[1]; }";
    let (device, mut bytes) = (emulator("gfx942"), vec![0u8; 2 * size_of::<Body>()]);
    let second = size_of::<Body>();
    bytes[second + std::mem::offset_of!(Body, flag)] = 9;
    bytes[second + std::mem::offset_of!(Body, position) + 8..][..4].copy_from_slice(&2.5f32.to_le_bytes());
    bytes[second + std::mem::offset_of!(Body, charge)..][..2].copy_from_slice(&(-3i16).to_le_bytes());
    let (own, all) =
        (kernel(&device, text, &options(|own| own.verify = true)), device.upload(&bytes, &[2, second]).unwrap());
    let names = Vec::from_iter(own.signature().parameters.iter().map(|own| own.name.as_str()));
    assert_eq!(
        names,
        ["all", "like_flag", "like_position_0", "like_position_1", "like_position_2", "like_charge", "like_mass"]
    );
    let results = own
        .launch(&[(&all).into(), 0u8.into(), 0f32.into(), 0f32.into(), 0f32.into(), 0i16.into(), 7f64.into()])
        .unwrap();
    assert_eq!(results, [9u8.into(), 0f32.into(), 0f32.into(), 2.5f32.into(), (-3i16).into(), 8f64.into()]);
    assert_eq!(
        all.reinterpret(Scalar::F64).unwrap().to_vec::<f64>().unwrap()[std::mem::offset_of!(Body, mass) / 8],
        7.0
    );
}

#[test]
fn a_written_field_leaves_the_others_their_facts() {
    let text = "struct Body { x: f32, force: f32, id: i32 }
        kernel k(b: mut [Body; n], total: mut [i32; 1]) { parallel for i in 0..n {
            b[i].force = b[i].x - b[0].x;
            atomic_add(total[0], b[i].id);
        } }";
    let device = emulator("gfx942");
    let words = Vec::from_iter((0..4096).flat_map(|i| [(i as f32 + 5.0).to_bits(), 0, 1]));
    let (bodies, total) = (device.upload(&words, &[4096, 3]).unwrap(), device.upload(&[0], &[1]).unwrap());
    let traced = trace(
        &kernel(&device, text, &Options::default()),
        &[(&bodies.reinterpret(Scalar::U8).unwrap()).into(), (&total).into()],
    );
    assert_eq!((bodies.to_vec::<u32>().unwrap()[10], total.to_vec::<i32>().unwrap()), (3f32.to_bits(), vec![4096]));
    assert!(traced.atomics <= 16 && traced.assembly.contains("s_load_dword s"), "{}", traced.assembly);
}

#[test]
fn one_overlap_or_one_gap_does_not_slow_the_other_arrays() {
    let text = "kernel k(x: [f32; n], y: mut [f32; n], keys: [u8; n], counts: mut [i32; 16]) {
        parallel for i in 0..n { y[i] = x[i] + 1.0; atomic_add(counts[keys[i]], 1); }
    }";
    let device = emulator("gfx942");
    let (own, keys) = (kernel(&device, text, &Options::default()), device.upload(&[3u8; 8192], &[8192]).unwrap());
    let (x, wide) = (counting(&device, 8192), counting(&device, 16384));
    let columns = [0, 1].map(|first| wide.slice(0, first..16384, 2).unwrap());
    for (x, y) in [(&x, &x), (&columns[0], &columns[1])] {
        let (counts, first) = (device.zeros(Scalar::I32, &[16]).unwrap(), x.to_vec::<f32>().unwrap()[7]);
        let traced = trace(&own, &[x.into(), y.into(), (&keys).into(), (&counts).into()]);
        assert_eq!((y.to_vec::<f32>().unwrap()[7], counts.to_vec::<i32>().unwrap()[3]), (first + 1.0, 8192));
        assert!(traced.atomics <= 16, "{} atomics", traced.atomics);
    }
}

#[test]
fn bundles_hold_them_all() {
    let device = emulator("gfx1100");
    for (file, kernels) in
        [("arrays", &["temporaries", "tables", "rank_zero"][..]), ("structs", &["elements"]), ("rounds", &["a_while"])]
    {
        let ((text, module), mut builder) =
            (language_file(&file), BundleBuilder::new(&[device.info().target]).unwrap());
        kernels.iter().for_each(|name| builder.add(&module, name, &Options::default(), &[]).unwrap());
        let bundle = Bundle::from_bytes(builder.finish().unwrap()).unwrap();
        for name in kernels {
            let own = bundle.kernel(&device, name).unwrap();
            let arrays =
                Vec::from_iter(own.signature().parameters.iter().map(|own| device.zeros(own.ty, &shape(own)).unwrap()));
            assert_eq!(trace(&own, &Vec::from_iter(arrays.iter().map(Into::into))).lines, expected(&text, name));
        }
    }
}

#[test]
fn a_text_carries_the_places_of_a_dsl() {
    let text = "@\"sim \\\"a\\\".py\":3:1 kernel k(x: mut [i32; n]) {
        @\"sim.py\":7:5 parallel for i in 0..n {
            x[i] = 1;
            @\"lib.py\":12:9 assert(i < 2);
        }
    }";
    let (device, printed) = (cpu(), format!("{:#}", parse(text)));
    assert!(
        printed.starts_with("@\"sim \\\"a\\\".py\":3:1 kernel k(") && printed.contains("@\"sim.py\":7:5 x[v0] = 1i32;"),
        "{printed}"
    );
    assert_eq!(format!("{:#}", parse(&printed)), printed);
    let error =
        kernel(&device, &printed, &Options::default()).launch(&[(&device.upload(&[0; 3], &[3]).unwrap()).into()]);
    assert_eq!(error.unwrap_err().to_string(), "lib.py:12:9: assertion failed");
    let wrong = wavefit::Module::parse("k.wf", &text.replace("= 1", "= true")).unwrap_err();
    assert!(wrong.to_string().starts_with("sim.py:7:5: "), "{wrong}");
}
