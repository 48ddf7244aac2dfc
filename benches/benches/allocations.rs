//! Allocations for one call. The counting allocator costs instructions, so it has a program to itself.

use retry_benches::contenders;

const CALLS: u32 = 100;

fn main() {
    println!("| Case | Through | Allocations |\n|---|---|--:|");
    for contender in contenders::all() {
        let [_warm, few, many] =
            [1, CALLS, 2 * CALLS].map(|calls| allocation_counter::measure(|| (contender.run)(calls)).count_total);
        // A table that fills up during the shorter run can make that the one which allocates more.
        let each = many.saturating_sub(few).div_ceil(CALLS.into());
        println!("| {} | {} | {each} |", contender.case, contender.name);
    }
}
