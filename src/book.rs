//! Makes every Rust sample in the README and the book a documentation test.

macro_rules! pages {
    ($($page:ident)*) => {$(
        #[doc = include_str!(concat!("../book/src/", stringify!($page), ".md"))]
        mod $page {}
    )*};
}

#[doc = include_str!("../README.md")]
mod readme {}

pages!(graphs residents process);
#[cfg(all(feature = "modules", target_os = "linux"))]
pages!(modules);
pages!(introduction functions kernels groups math ops devices gpus buffers ordering errors backends);
pages!(mirrors streams);
#[cfg(feature = "test-util")]
pages!(testing);
pages!(windows memory io interop);
