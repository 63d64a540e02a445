//! Target IDs: what parses, what the errors say, and what runs where.

mod common;

use common::{target, try_tool};
use proptest::prelude::*;
use wavefit_amdgpu::{Target, TargetError};

fn error(id: &str) -> String {
    id.parse::<Target>().unwrap_err().to_string()
}

fn clang_accepts(id: &str) -> bool {
    let arguments = ["--target=amdgcn-amd-amdhsa", &format!("-mcpu={id}"), "-nogpulib", "-fsyntax-only", "-xc"];
    try_tool("clang", &arguments, b"").is_ok()
}

#[test]
fn an_id_parses_if_and_only_if_clang_accepts_it() {
    let stated = Target::all().flat_map(|target| [format!("{target}:xnack+"), format!("{target}:sramecc-")]);
    let odd = ["gfx90a:xnack-:sramecc+", "gfx90a:xnack", "gfx90a:xnack+:xnack-", "gfx90a:cumode+", "gfx940", "GFX942"];
    let ids = stated.chain(odd.map(String::from));
    let differing: Vec<_> = ids.filter(|id| id.parse::<Target>().is_ok() != clang_accepts(id)).collect();
    // Clang 22 does not know these settings yet, but LLVM's back end writes them to the ELF header.
    assert_eq!(differing, ["gfx1250:xnack+", "gfx1250:sramecc-", "gfx1251:xnack+", "gfx1251:sramecc-"]);
}

#[test]
fn features_print_in_the_canonical_order() {
    assert_eq!(target("gfx90a:xnack-:sramecc+").to_string(), "gfx90a:sramecc+:xnack-");
}

#[test]
fn errors_name_the_cause() {
    assert!(error("gfx943").starts_with("unknown target `gfx943`; the nearest are gfx942"));
    assert!(error("GFX90A").contains("the nearest are gfx90a"));
    assert!(error("gfx1030:xnack+").contains("gfx1030 has no `xnack` setting"));
    assert!(error("gfx942:xnack").contains("`xnack` is not a target feature"));
    assert!(error("gfx942:xnack+:xnack+").contains("states `xnack` twice"));
    for name in ["gfx940", "gfx941"] {
        assert_eq!(format!("{name}:xnack-").parse::<Target>(), Err(TargetError::Withdrawn { name: name.into() }));
    }
}

#[test]
fn code_runs_on_its_processor_unless_a_stated_feature_differs() {
    let device = target("gfx942:sramecc+:xnack-");
    for code in ["gfx942", "gfx942:xnack-", "gfx942:sramecc+:xnack-", "gfx9-4-generic"] {
        assert!(target(code).runs_on(&device), "{code}");
    }
    for code in ["gfx950", "gfx942:xnack+", "gfx942:sramecc-", "gfx9-generic", "gfx9-4-generic:xnack+"] {
        assert!(!target(code).runs_on(&device), "{code}");
    }
}

proptest! {
    #[test]
    fn what_parses_prints_as_the_same_target(id in "(gfx9[0-9a]{2}|\\PC{0,6})(:(xnack|sramecc|\\PC)?[-+]?){0,3}") {
        if let Ok(parsed) = id.parse::<Target>() {
            prop_assert_eq!(parsed.to_string().parse(), Ok(parsed));
            prop_assert_eq!(parsed.to_string().len(), id.len());
        }
    }
}
