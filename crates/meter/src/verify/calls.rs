//! Checks the steps that can take long by themselves: calls, throws, and work that the host does for the guest.

use super::{Flaw, flow::Flow, steps::Step};

/// The most instructions that a call without a check may run from its start to its return.
const LONGEST_UNCHECKED_CALL: u64 = 1000;
/// The longest copy or fill that counts as one instruction, and the longest of all.
const FREE_BYTES: u32 = 128;
const MOST_BYTES: u32 = 256 << 10;

/// No label lies between these steps, so whatever reaches the one at `at` has been charged and will be checked.
fn is_metered(steps: &[Step], at: usize) -> bool {
    matches!(steps[..at], [.., Step::Charge { .. }]) && is_checked_after(steps, at)
}

fn is_checked_after(steps: &[Step], at: usize) -> bool {
    matches!(steps[at + 1..], [Step::Load, Step::Check, ..])
}

pub fn check_costly_steps(function: u32, steps: &[Step]) -> Result<(), Flaw> {
    for (at, step) in steps.iter().enumerate() {
        let (is_sound, name) = match (step, &steps[..at]) {
            // This check stands in for those after the calls that the exception ends.
            (Step::Throw, before) => (
                matches!(before, [.., Step::Charge { .. }, Step::Check]),
                "throw",
            ),
            (Step::CallIndirect, _) => (is_metered(steps, at), "indirect call"),
            (Step::Grow, _) => (is_metered(steps, at), "growth of memory"),
            (Step::Bulk(Some(..=FREE_BYTES)), _) => continue,
            (Step::Bulk(Some(..=MOST_BYTES)), [.., Step::ChargeLength])
                if is_checked_after(steps, at) =>
            {
                continue;
            }
            (Step::Bulk(_), _) => (false, "copy or fill"),
            _ => continue,
        };
        if !is_sound {
            return Err(Flaw::Unmetered(function, name));
        }
    }
    Ok(())
}

/// The body that step `at` calls with no charge or no check. The import has none.
fn unmetered_callee(steps: &[Step], at: usize) -> Option<usize> {
    match steps.get(at) {
        Some(&Step::Call(function @ 1..)) if !is_metered(steps, at) => Some(function as usize - 1),
        _ => None,
    }
}

/// Settles each body once all that it calls unmetered are settled. Any that is left over reaches a cycle.
pub fn check_call_graph(bodies: &[Flow]) -> Result<(), Flaw> {
    let (mut callers, mut unsettled) =
        (vec![Vec::new(); bodies.len()], vec![0_usize; bodies.len()]);
    for (caller, Flow { steps, .. }) in bodies.iter().enumerate() {
        for callee in (0..steps.len()).filter_map(|at| unmetered_callee(steps, at)) {
            callers[callee].push(caller);
            unsettled[caller] += 1;
        }
    }
    let function = |body: usize| body as u32 + 1;
    let mut lengths = vec![0; bodies.len()];
    let mut ready: Vec<_> = (0..bodies.len())
        .filter(|&body| unsettled[body] == 0)
        .collect();
    while let Some(body) = ready.pop() {
        let steps = &bodies[body].steps;
        lengths[body] = bodies[body].heaviest_unchecked_path(|at| match steps.get(at) {
            Some(&Step::Work(instructions)) => instructions,
            Some(Step::Call(_)) => {
                1 + unmetered_callee(steps, at).map_or(0, |callee| lengths[callee])
            }
            _ => 0,
        });
        for &caller in &callers[body] {
            if lengths[body] > LONGEST_UNCHECKED_CALL {
                return Err(Flaw::UncheckedLongCall(function(caller)));
            }
            unsettled[caller] -= 1;
            ready.extend((unsettled[caller] == 0).then_some(caller));
        }
    }
    match unsettled.iter().position(|&calls| calls > 0) {
        Some(body) => Err(Flaw::UncheckedRecursion(function(body))),
        None => Ok(()),
    }
}
