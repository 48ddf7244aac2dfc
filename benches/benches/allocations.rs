//! Allocations for one call. The counting allocator costs instructions, so it has a program to itself.

use retry_benches::contenders;

const CALLS: u32 = 100;

fn main() {
    println!("| Case | Through | Allocations |\n|---|---|--:|");
    for contender in contenders::all() {
        let [_warm, few, many] =
            [1, CALLS, 2 * CALLS].map(|calls| allocation_counter::measure(|| (contender.run)(calls)).count_total);
        println!("| {} | {} | {} |", contender.case, contender.name, (many - few).div_ceil(CALLS.into()));
    }
}
