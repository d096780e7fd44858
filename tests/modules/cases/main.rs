//! Loadable modules, on every device that runs Rust.

#![cfg(target_os = "linux")]

mod bad_input;
mod common;
mod dependencies;
mod lifetime;
mod plain;
mod rust;
mod workers;
