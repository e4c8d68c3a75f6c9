//! Builds the library with the project's Makefile. Cargo checks out the whole repository for a git
//! dependency, so the C sources are always three directories up.

use std::{env, error::Error, fs, os::unix::fs::symlink, path::PathBuf, process::Command};

fn main() -> Result<(), Box<dyn Error>> {
    for name in ["CC", "AR", "CFLAGS", "CPPFLAGS", "DOCS_RS"] {
        println!("cargo:rerun-if-env-changed={name}");
    }
    if env::var_os("DOCS_RS").is_some() {
        return Ok(()); // Documentation and lints link nothing.
    }
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../../..");
    if !root.join("lib/librepl.map").exists() {
        return Err("this crate is built inside librepl's source tree, which is missing".into());
    }
    for path in [
        "Makefile",
        "include",
        "lib",
        "examples/host",
        "examples/ffi/runner",
    ] {
        println!("cargo:rerun-if-changed={}", root.join(path).display());
    }

    // Through links, make sees no path with a space in it, and writes nothing among the sources.
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for name in ["Makefile", "examples", "include", "lib", "test"] {
        let _ = fs::remove_file(out.join(name));
        symlink(root.join(name), out.join(name))?;
    }
    let level = env::var("OPT_LEVEL")?.replace('z', "s");
    let debug = if env::var("DEBUG")? == "false" {
        ""
    } else {
        "-g1"
    };
    let given = env::var("CFLAGS").unwrap_or_default();
    let status = Command::new("make")
        // The user's environment may have these names for another purpose.
        .args(["BUILD=build", "COVERAGE=", "SAN=", "STATIC=", "TSAN="])
        .args(["-s", "build/librepl-ffi.a", "build/librepl-ffi.libs"])
        .current_dir(&out)
        .env("CFLAGS", format!("-O{level} {debug} {given}"))
        .env("MAKEFLAGS", env::var("CARGO_MAKEFLAGS")?)
        .status()
        .map_err(|error| format!("cannot run make: {error}"))?;
    if !status.success() {
        return Err("make failed; it needs a C compiler and the headers of zlib and LZ4".into());
    }

    println!(
        "cargo:rustc-link-search=native={}",
        out.join("build").display()
    );
    println!("cargo:rustc-link-lib=static=repl-ffi");
    for flag in fs::read_to_string(out.join("build/librepl-ffi.libs"))?.split_whitespace() {
        if let Some(name) = flag.strip_prefix("-l") {
            println!("cargo:rustc-link-lib={name}");
        } else if let Some(path) = flag.strip_prefix("-L") {
            println!("cargo:rustc-link-search=native={path}");
        }
    }
    Ok(())
}
