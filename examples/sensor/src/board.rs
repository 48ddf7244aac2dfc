//! What a board's support crate would give, made here from the C library so that the program runs on Linux.

extern crate alloc;

use core::{
    alloc::{GlobalAlloc, Layout},
    ffi::c_int,
    fmt,
    panic::PanicInfo,
    time::Duration,
};

#[link(name = "c")]
unsafe extern "C" {}

#[unsafe(no_mangle)]
extern "C" fn main() -> c_int {
    crate::run();
    0
}

/// If any dependency brought in `std`, its panic handler would clash with this one and the program would not build.
#[panic_handler]
fn panic(panic: &PanicInfo<'_>) -> ! {
    print(format_args!("{panic}"));
    // SAFETY: `exit` has no conditions.
    unsafe { libc::exit(1) }
}

// Linux's `alloc` was compiled to unwind, and names these two. A panic ends the program before either is called.
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}
#[unsafe(no_mangle)]
extern "C" fn _Unwind_Resume() {}

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// SAFETY: `memalign` gives a block of the layout's size and alignment, or null.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: a layout's alignment is a power of two.
        unsafe { libc::memalign(layout.align(), layout.size()).cast() }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the block came from `alloc`.
        unsafe { libc::free(block.cast()) }
    }
}

pub fn print(line: fmt::Arguments<'_>) {
    let line = alloc::format!("{line}\n");
    // SAFETY: the pointer and the length are those of `line`.
    unsafe { libc::write(libc::STDOUT_FILENO, line.as_ptr().cast(), line.len()) };
}

pub fn delay(duration: Duration) {
    // SAFETY: `usleep` has no conditions.
    unsafe { libc::usleep(duration.as_micros().try_into().unwrap_or(u32::MAX)) };
}

pub fn serial_number() -> u64 {
    // SAFETY: `getpid` has no conditions.
    unsafe { libc::getpid() }.unsigned_abs().into()
}
