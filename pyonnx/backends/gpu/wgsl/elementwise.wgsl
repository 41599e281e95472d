// A chain of elementwise operators. Each thread makes four neighbours in the result's memory.
#include functions
const THREADS = 256;

#if may_fault
// An integer result, if an estimate of it in floats shows that it hasn't wrapped.
fn fitting(exact: vec4i, estimate: vec4f, low: i32, high: i32) -> vec4i {
    let is_huge = (abs(estimate) > vec4f(2.147e9)) | is_nan(estimate);
    fault_if(any(is_huge | (exact < vec4i(low)) | (exact > vec4i(high))));
    return exact;
}

fn finite(x: vec4f) -> vec4f {
    fault_if(any(is_nan(x) | is_infinite(x)));
    return x;
}

fn divisor(b: vec4i) -> vec4i {
    fault_if(any(b == vec4i()));
    return b;
}

// Vulkan leaves `%` of negative numbers undefined.
fn truncated_rest(a: vec4i, b: vec4i) -> vec4i { return a - a / divisor(b) * b; }

fn floored_rest(a: vec4i, b: vec4i) -> vec4i {
    let left = truncated_rest(a, b);
    return select(left, left + b, (left != vec4i()) & ((left ^ b) < vec4i()));
}
#end

fn work(group: i32, thread: i32) {
    let first = 4 * (group * THREADS + thread);
    if first >= p.count { return; }
$declarations
    let start = unravel(first, p.sizes);
    if start.low.x + 4 <= p.sizes.low.x {
$runs
    } else {
        for (var lane = 0; lane < 4; lane++) {
            let place = unravel(min(first + lane, p.count - 1), p.sizes);
$scattered
        }
    }
$links
}
