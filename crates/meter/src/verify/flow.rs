//! A function's control-flow graph, and the checks of its cycles and of its copy of the counter.

use super::{Flaw, steps::Step};

/// Node `n` is step `n`, and the last step is the function's end. Each `Try` has one more node after those, for the
/// search among its handlers.
pub struct Flow {
    pub steps: Vec<Step>,
    /// In order.
    edges: Vec<(usize, usize)>,
    /// Where each node's edges start, and at last where they all end.
    starts: Vec<usize>,
    /// All nodes but the charges, and all but the checks, each before those that it leads to.
    orders: [Vec<usize>; 2],
}

/// A block that has not ended yet.
#[derive(Default)]
struct Scope {
    /// Where a branch to it goes, if it is a loop.
    head: Option<usize>,
    /// The nodes that go to its end.
    leaving: Vec<usize>,
    /// The `If` that opened it, until there is an `Else` to go to.
    condition: Option<usize>,
    /// The node that an exception within it goes to.
    handler: Option<usize>,
}

impl Flow {
    /// Builds the graph and checks it.
    pub fn of(function: u32, steps: Vec<Step>) -> Result<Self, Flaw> {
        let (mut edges, nodes) = connect(&steps);
        edges.sort_unstable();
        let starts = (0..=nodes).map(|node| edges.partition_point(|&(from, _)| from < node));
        let mut flow = Self {
            starts: starts.collect(),
            steps,
            edges,
            orders: Default::default(),
        };
        let is_charge = |step: &Step| matches!(step, Step::Charge { .. });
        flow.orders = (flow.sorted_without(is_charge))
            .zip(flow.sorted_without(|step| *step == Step::Check))
            .map(Into::into)
            .ok_or(Flaw::UncheckedLoop(function))?;
        if flow.reads_a_stale_copy() {
            return Err(Flaw::StaleFuel(function));
        }
        Ok(flow)
    }

    /// The most that a path from the start to the end can weigh if it passes no charge, or no check. Neither pauses
    /// a guest without the other.
    pub fn heaviest_unchecked_path(&self, weight: impl Fn(usize) -> u64) -> u64 {
        let [uncharged, unchecked] = &self.orders;
        (self.heaviest_path(uncharged, &weight)).max(self.heaviest_path(unchecked, &weight))
    }

    fn heaviest_path(&self, order: &[usize], weight: impl Fn(usize) -> u64) -> u64 {
        let mut arriving = vec![None; self.nodes()];
        arriving[0] = Some(0);
        for &node in order {
            let leaving = arriving[node].map(|sum| sum + weight(node));
            for next in self.successors(node) {
                arriving[next] = arriving[next].max(leaving);
            }
        }
        arriving[self.steps.len() - 1].unwrap_or(0)
    }

    fn nodes(&self) -> usize {
        self.starts.len() - 1
    }

    fn successors(&self, node: usize) -> impl Iterator<Item = usize> {
        let edges = &self.edges[self.starts[node]..self.starts[node + 1]];
        edges.iter().map(|&(_, to)| to)
    }

    /// A topological order of the nodes that are not `left_out`, or `None` if they have a cycle.
    fn sorted_without(&self, left_out: impl Fn(&Step) -> bool) -> Option<Vec<usize>> {
        let is_kept = |&node: &usize| !self.steps.get(node).is_some_and(&left_out);
        let kept = || (0..self.nodes()).filter(is_kept);
        let mut waiting_for = vec![0_usize; self.nodes()];
        for next in kept().flat_map(|node| self.successors(node)) {
            waiting_for[next] += 1;
        }
        let mut ready: Vec<_> = kept().filter(|&node| waiting_for[node] == 0).collect();
        let mut order = Vec::new();
        while let Some(node) = ready.pop() {
            order.push(node);
            for next in self.successors(node).filter(is_kept) {
                waiting_for[next] -= 1;
                ready.extend((waiting_for[next] == 0).then_some(next));
            }
        }
        (order.len() == kept().count()).then_some(order)
    }

    /// Follows every path from where the counter may come to differ from the copy, until the copy is loaded.
    fn reads_a_stale_copy(&self) -> bool {
        let outdates = |&node: &usize| {
            matches!(
                self.steps.get(node),
                None | Some(Step::Call(_) | Step::CallIndirect | Step::ChargeLength)
            )
        };
        let mut stale: Vec<_> = (0..self.nodes()).filter(outdates).chain([0]).collect();
        let mut seen = vec![false; self.nodes()];
        while let Some(node) = stale.pop() {
            match self.steps.get(node) {
                Some(Step::Check | Step::Charge { from_copy: true }) => return true,
                Some(Step::Load | Step::Charge { from_copy: false }) => {}
                _ if std::mem::replace(&mut seen[node], true) => {}
                _ => stale.extend(self.successors(node)),
            }
        }
        false
    }
}

/// The edges, and the number of nodes. The function has been validated, so its blocks nest and its labels exist.
fn connect(steps: &[Step]) -> (Vec<(usize, usize)>, usize) {
    let (mut edges, mut nodes, mut scopes) = (Vec::new(), steps.len(), vec![Scope::default()]);
    for (node, step) in steps.iter().enumerate() {
        let innermost = scopes.len() - 1;
        let handler = scopes[innermost].handler;
        let mut branch = |from: usize, depth: u32| match &mut scopes[innermost - depth as usize] {
            Scope {
                head: Some(head), ..
            } => edges.push((from, *head)),
            scope => scope.leaving.push(from),
        };
        let opened = Scope {
            handler,
            ..Scope::default()
        };
        match step {
            Step::Block => scopes.push(opened),
            Step::Loop => scopes.push(Scope {
                head: Some(node),
                ..opened
            }),
            Step::If => scopes.push(Scope {
                condition: Some(node),
                ..opened
            }),
            Step::Try(depths) => {
                let search = nodes;
                nodes += 1;
                depths.iter().for_each(|&depth| branch(search, depth));
                edges.extend(handler.map(|outer| (search, outer)));
                scopes.push(Scope {
                    handler: Some(search),
                    ..opened
                });
            }
            Step::Else => {
                branch(node, 0);
                let condition = scopes[innermost].condition.take();
                edges.extend(condition.map(|from| (from, node + 1)));
            }
            Step::End => {
                let ended = scopes.remove(innermost);
                let arriving = ended.leaving.into_iter().chain(ended.condition);
                edges.extend(arriving.map(|from| (from, node)));
            }
            Step::Branch { depths, .. } => depths.iter().for_each(|&depth| branch(node, depth)),
            Step::Return => branch(node, innermost as u32),
            // A check calls the host, which may call the guest in turn.
            Step::Throw | Step::Call(_) | Step::CallIndirect | Step::Check => {
                edges.extend(handler.map(|search| (node, search)));
            }
            _ => {}
        }
        let goes_on = match step {
            Step::Branch { is_conditional, .. } => *is_conditional,
            Step::Else | Step::Return | Step::Trap | Step::Throw => false,
            _ => !scopes.is_empty(),
        };
        edges.extend(goes_on.then_some((node, node + 1)));
    }
    (edges, nodes)
}
