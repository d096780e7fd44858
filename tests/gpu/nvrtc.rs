//! The CUDA source of kernels compiles, which needs NVRTC and no GPU.

use std::{env, fs};

use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};

#[test]
#[ignore = "needs NVRTC, and the sources that other tests leave in OUTBOARD_SOURCE_DIR"]
fn every_written_source_compiles() {
    let directory = env::var_os("OUTBOARD_SOURCE_DIR").expect("OUTBOARD_SOURCE_DIR is not set");
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let paths: Vec<_> = paths.filter(|path| path.extension() == Some("cu".as_ref())).collect();
    assert!(!paths.is_empty(), "no source was written");
    let threads = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| {
        for first in 0..threads {
            let share = paths.iter().skip(first).step_by(threads);
            scope.spawn(|| {
                for path in share {
                    let options = CompileOptions {
                        arch: Some("sm_90"),
                        fmad: Some(false),
                        ..Default::default()
                    };
                    if let Err(error) =
                        compile_ptx_with_opts(fs::read_to_string(path).unwrap(), options)
                    {
                        panic!("{}: {error:?}", path.display());
                    }
                }
            });
        }
    });
    println!("compiled {} sources", paths.len());
}
