use std::{io::Write, sync::Arc};

use fumehood_kernel::MemoryBudget;

use super::{FirstMemory, Fork, Saved, Space, WASM_PAGE, pages::Pages};

const MIB: usize = 1 << 20;

/// One MiB, with sevens in its second WebAssembly page.
#[expect(unsafe_code)]
fn first_memory() -> Arc<FirstMemory> {
    let (start, content) = FirstMemory::trim(&[[0; WASM_PAGE], [7; WASM_PAGE]].concat());
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&content).unwrap();
    // SAFETY: the file has no name, and is not written again.
    let content = unsafe { memmap2::Mmap::map(&file).unwrap() };
    Arc::new(FirstMemory::new(file, content, start, MIB))
}

fn filled(size: usize, limit: usize) -> (Space, Arc<MemoryBudget>) {
    let budget = Arc::new(MemoryBudget::new(limit as u64));
    let mut space = Space::new(&first_memory(), budget.clone()).unwrap();
    space.grow(size).unwrap();
    space.region.bytes_mut()[MIB..].fill(1);
    (space, budget)
}

fn fork(parent: &mut Space) -> Space {
    let (mut fork, child) = Fork::begin(parent, 0..0);
    let mut child = child.unwrap();
    while !fork.step(parent, Some(&mut child)).unwrap() {}
    assert!(parent.bytes() == child.bytes());
    child
}

#[test]
fn a_gap_is_cut_out_of_pages() {
    let pages: Pages = [0..10, 20..30].into_iter().collect();
    assert_eq!(
        pages.clone().without(5..25),
        [0..5, 25..30].into_iter().collect()
    );
    assert_eq!(pages.clone().without(7..7), pages);
    assert_eq!(
        pages.clone().without(std::ops::Range { start: 8, end: 2 }),
        pages
    );
}

#[test]
fn a_pooled_memory_keeps_nothing_of_its_last_process() {
    let (first, budget) = (first_memory(), Arc::new(MemoryBudget::new(u64::MAX)));
    let mut new = vec![0; 16 * MIB];
    new[WASM_PAGE..2 * WASM_PAGE].fill(7);
    for stride in [MIB / 3, 4096, 70_000, 1] {
        let mut space = Space::new(&first, budget.clone()).unwrap();
        space.grow(new.len()).unwrap();
        assert!(space.bytes() == new);
        (space.region.bytes_mut().iter_mut().step_by(stride)).for_each(|byte| *byte = 9);
    }
    assert_eq!(budget.used(), 0);
}

#[test]
fn a_page_that_is_first_written_after_many_alike_runs_is_restored_too() {
    let (first, budget) = (first_memory(), Arc::new(MemoryBudget::new(u64::MAX)));
    let mut new = vec![0; 3 * MIB];
    new[WASM_PAGE..2 * WASM_PAGE].fill(7);
    for run in 0..1000 {
        let mut space = Space::new(&first, budget.clone()).unwrap();
        let size = [MIB + WASM_PAGE, MIB, 2 * MIB, 3 * MIB][run / 5 % 4];
        space.grow(size).unwrap();
        assert!(space.bytes() == &new[..size], "run {run}");
        space.region.bytes_mut()[size - 1 - run / 3 % 7 * 4096] = 9;
    }
}

#[test]
fn a_fork_keeps_the_writes_of_each_side_apart() {
    for size in [2 * MIB, 16 * MIB] {
        let (mut parent, _) = filled(size, 64 * MIB);
        let mut child = fork(&mut parent);
        parent.region.bytes_mut()[MIB] = 2;
        child.region.bytes_mut()[MIB + 1] = 3;
        assert_eq!(parent.bytes()[MIB..][..2], [2, 1]);
        assert_eq!(child.bytes()[MIB..][..2], [1, 3]);
        fork(&mut child);
        fork(&mut parent);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn children_pay_for_what_they_write() {
    let (mut parent, budget) = filled(16 * MIB, 24 * MIB);
    let mut children: Vec<_> = (0..20).map(|_| fork(&mut parent)).collect();
    assert_eq!(budget.used(), 16 * MIB as u64);
    children[0].region.bytes_mut()[..6 * MIB].fill(4);
    assert!(children[0].note_faults(6 * MIB / 4096));
    assert_eq!(budget.used(), 22 * MIB as u64);
    children[1].region.bytes_mut()[..6 * MIB].fill(4);
    assert!(!children[1].note_faults(6 * MIB / 4096));
}

#[test]
#[cfg(target_os = "linux")]
fn a_parent_whose_children_are_gone_pays_once() {
    let (mut parent, budget) = filled(16 * MIB, 24 * MIB);
    drop(fork(&mut parent));
    parent.region.bytes_mut()[4 * MIB..].fill(0);
    assert!(parent.note_faults(12 * MIB / 4096));
    assert_eq!(budget.used(), 16 * MIB as u64);
    parent.grow(20 * MIB).unwrap();
    parent.region.bytes_mut()[19 * MIB] = 5;
    let child = fork(&mut parent);
    assert_eq!([1, 4, 19].map(|mib| child.bytes()[mib * MIB]), [1, 0, 5]);
    assert_eq!(budget.used(), 20 * MIB as u64);
}

#[test]
fn a_saved_memory_comes_back_whole() {
    let (mut space, budget) = filled(8 * MIB, 64 * MIB);
    space.region.bytes_mut()[WASM_PAGE] = 0;
    for _ in 0..2 {
        assert!(Saved::of(&space).restore(budget.clone()).unwrap().bytes() == space.bytes());
        drop(fork(&mut space));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_large_first_memory_is_paid_for_as_it_is_written() {
    let budget = Arc::new(MemoryBudget::new(MIB as u64 / 2));
    let mut space = Space::new(&first_memory(), budget.clone()).unwrap();
    assert_eq!(budget.used(), MIB as u64 / 8);
    space.region.bytes_mut()[..MIB / 8 * 3].fill(1);
    assert!(space.note_faults(MIB / 8 * 3 / 4096));
    assert_eq!(budget.used(), MIB as u64 / 8 * 3);
    space.region.bytes_mut().fill(1);
    assert!(!space.note_faults(MIB / 4096));
}

#[test]
#[cfg(target_os = "linux")]
fn both_ways_to_find_written_pages_find_them_all() {
    use super::system::{read_entries, scan};

    let (size, page) = (16 * MIB, rustix::param::page_size());
    let (mut region, _) = super::pool::take(&first_memory(), size).unwrap();
    region.resize(size).unwrap();
    // A page of the file that was only read is not the region's own.
    assert_eq!(std::hint::black_box(region.bytes()[WASM_PAGE + page]), 7);
    let starts = (0..size).step_by(2 * page);
    let expected: Pages = starts.clone().map(|start| start..start + page).collect();
    starts.for_each(|start| region.bytes_mut()[start] = 1);

    let pagemap = std::fs::File::open("/proc/self/pagemap").unwrap();
    let base = region.base().addr();
    assert_eq!(read_entries(&pagemap, base, size).unwrap(), expected);
    match scan(&pagemap, base, size) {
        Ok(found) => assert_eq!(found, expected),
        Err(error) => assert_eq!(error.raw_os_error(), Some(libc::ENOTTY)),
    }
}
