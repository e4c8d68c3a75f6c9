use std::{env, error::Error, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    let library = pkg_config::probe_library("librepl")?;
    let includes = library.include_paths.iter();
    bindgen::builder()
        .header_contents("wrapper.h", "#include <librepl/repl.h>")
        .clang_args(includes.map(|path| format!("-I{}", path.display())))
        .allowlist_item("(repl|REPL)_.*")
        .derive_default(true)
        .generate()?
        .write_to_file(PathBuf::from(env::var("OUT_DIR")?).join("repl.rs"))?;
    Ok(())
}
