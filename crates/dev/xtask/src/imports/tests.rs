use std::fs;

use super::*;

fn cycles_of(files: &[(&str, &str)]) -> Vec<Cycle> {
    let source = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = source.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    cycles(source.path()).unwrap()
}

/// The parts of each cycle.
fn found(files: &[(&str, &str)]) -> Vec<String> {
    let parts = |cycle: &Cycle| cycle.0.keys().map(Part::to_string).collect::<Vec<_>>();
    let cycles = cycles_of(files);
    cycles.iter().map(|cycle| parts(cycle).join(" ")).collect()
}

/// Whether `a` with this code imports `b`, which imports `a`.
fn closes_a_cycle(code: &str) -> bool {
    let root = "mod a; mod b; mod renamed; pub use b::{B as Other, b}; pub use b::*;";
    let b = r#"use crate::a::A; pub struct B; pub fn b() {} pub fn globbed() {} id!(Made);
        #[kube(kind = "Derived")] pub struct Spec;"#;
    let a = format!("pub struct A; {code}");
    let renamed = "pub struct Old(crate::a::A);";
    let files = [
        ("lib.rs", root),
        ("a.rs", &a),
        ("b.rs", b),
        ("renamed.rs", renamed),
    ];
    !found(&files).is_empty()
}

#[test]
fn an_import_is_found_however_it_is_spelled() {
    for code in [
        "use crate::b::B;",
        "use super::b::{B as _};",
        "use crate::Other;",
        "use crate::Made;",
        "use crate::Derived;",
        "use crate::b::{self}; type T = b::B;",
        "use crate::*; fn f() { globbed() }",
        "pub use crate::b::B; type T = Vec<B>;",
        "fn f() { crate::b() }",
        "fn f() { use crate::b::B; }",
        "fn f() { println!(\"{}\", (crate::Other::new())) }",
        "mod inner { use super::super::b::B; }",
        "#[cfg(not(test))] use crate::b::B;",
    ] {
        assert!(closes_a_cycle(code), "{code}");
    }
}

#[test]
fn tests_old_names_and_mere_re_exports_import_nothing() {
    for code in [
        "use elsewhere::b::B;",
        "pub use crate::b::B;",
        "use crate::renamed::Old;",
        "/// [`crate::b::B`]\nfn f() {}",
        "use crate::*; fn f(globbed: u8) -> u8 { globbed }",
        "#[cfg(test)] use crate::b::B;",
        "#[cfg(test)] mod tests { use crate::b::B; }",
        "impl A { #[cfg(test)] fn f(_: crate::b::B) {} }",
    ] {
        assert!(!closes_a_cycle(code), "{code}");
    }
}

#[test]
fn folders_form_a_cycle_even_if_no_files_do() {
    let files = [
        ("lib.rs", "mod top;"),
        ("top/mod.rs", "mod a; mod b;"),
        (
            "top/a.rs",
            "mod low; pub use low::Low; use super::b::Low as _;",
        ),
        ("top/a/low.rs", "pub struct Low;"),
        ("top/b/mod.rs", "mod high; pub struct Low;"),
        ("top/b/high.rs", "use crate::top::a::Low;"),
    ];
    assert_eq!(found(&files), ["top/a/ top/b/"]);
}

#[test]
fn files_may_form_a_cycle_only_within_one_folder() {
    let mut files = vec![
        ("lib.rs", "mod a;"),
        ("a/mod.rs", "mod b; pub struct A(b::B);"),
        ("a/b.rs", "use super::*; pub struct B(A);"),
    ];
    assert!(found(&files).is_empty());
    files[2].0 = "a/b/mod.rs";
    assert_eq!(found(&files), ["a/mod.rs a/b/"]);
}

#[test]
fn a_cycle_is_printed_with_its_own_imports_only() {
    let cycles = cycles_of(&[
        ("lib.rs", "mod a; mod b; mod c; mod d;"),
        ("a.rs", "pub struct A(crate::b::B, crate::d::D);"),
        ("b.rs", "pub struct B(crate::c::C);"),
        ("c.rs", "pub struct C;\nuse crate::a::A;"),
        ("d.rs", "pub struct D;"),
    ]);
    let printed: String = cycles.iter().map(Cycle::to_string).collect();
    let expected = "\
a cycle through a.rs, b.rs, c.rs
  a.rs -> b.rs
    a.rs:1: b::B
  b.rs -> c.rs
    b.rs:1: c::C
  c.rs -> a.rs
    c.rs:2: a::A
";
    assert_eq!(printed, expected);
}

#[test]
fn no_product_crate_has_a_cycle() -> Result<()> {
    run(&[])
}
