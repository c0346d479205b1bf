// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An on-demand region's mirror of its process's page tables. It holds no page
 * references: the MMU notifier removes an entry before its page can go away.
 * There is an entry only for a resident page, charged to the process's cgroup.
 */
#include <linux/fs.h>
#include <linux/kref.h>
#include <linux/memcontrol.h>
#include <linux/mmu_notifier.h>
#include <linux/sched/mm.h>
#include <linux/xarray.h>

#include "rxe.h"

#define RXE_ODP_BATCH		64	/* pages looked up at a time */
#define RXE_ODP_TRIES		16	/* on a mapping that keeps changing */
#define RXE_ODP_WRITABLE	1UL	/* in an entry, below the page's address */

struct rxe_odp {
	struct mmu_interval_notifier notifier;
	struct xarray pages;	/* by virtual page number */
	struct mutex lock;	/* guards changes to `pages`; reclaim takes it */
	rwlock_t holds;		/* read by lanes while they use pages */
	struct kref references;
	struct rxe_fault_queue *faults;
	bool persistent;	/* it takes no page of ordinary memory */
};

static void *rxe_entry_address(void *entry)
{
	return xa_untag_pointer(entry);
}

static bool rxe_entry_writable(void *entry)
{
	return xa_pointer_tag(entry) == RXE_ODP_WRITABLE;
}

bool rxe_host_pages_hold(struct rxe_odp *odp)
{
	return read_trylock(&odp->holds);
}

void rxe_host_pages_release(struct rxe_odp *odp)
{
	read_unlock(&odp->holds);
}

void *rxe_host_page(struct rxe_odp *odp, __u64 address, bool write)
{
	void *entry = xa_load(&odp->pages, address >> PAGE_SHIFT);

	return write && !rxe_entry_writable(entry) ? NULL : rxe_entry_address(entry);
}

/* On return, no lane uses these pages, and those that one may have written are dirty. */
static void rxe_odp_forget(struct rxe_odp *odp, unsigned long first, unsigned long last)
{
	unsigned long index;
	bool found = false;
	void *entry;

	lockdep_assert_held(&odp->lock);

	xa_for_each_range(&odp->pages, index, entry, first, last) {
		xa_erase(&odp->pages, index);
		if (rxe_entry_writable(entry))
			folio_mark_dirty(virt_to_folio(rxe_entry_address(entry)));
		found = true;
		cond_resched();
	}

	if (found) {
		write_lock_bh(&odp->holds);
		write_unlock_bh(&odp->holds);
	}
}

static bool rxe_odp_invalidate(struct mmu_interval_notifier *notifier,
			       const struct mmu_notifier_range *range, unsigned long sequence)
{
	struct rxe_odp *odp = container_of(notifier, struct rxe_odp, notifier);

	if (!mmu_notifier_range_blockable(range))
		return false;

	mutex_lock(&odp->lock);
	mmu_interval_set_seq(notifier, sequence);
	rxe_odp_forget(odp, range->start >> PAGE_SHIFT, (range->end - 1) >> PAGE_SHIFT);
	mutex_unlock(&odp->lock);
	return true;
}

static const struct mmu_interval_notifier_ops rxe_odp_notifier_ops = {
	.invalidate = rxe_odp_invalidate,
};

/* Returns how many pages were entered before memory ran short. Nothing here may reclaim. */
static long rxe_odp_enter(struct rxe_odp *odp, unsigned long first, struct page **pages,
			  long count, bool write)
{
	long i;

	for (i = 0; i < count; i++) {
		void *entry = xa_tag_pointer(page_address(pages[i]), write ? RXE_ODP_WRITABLE : 0);

		/* An entry that is there already is for the same page, and may be writable. */
		if (!write && xa_load(&odp->pages, first + i))
			continue;
		if (xa_is_err(xa_store(&odp->pages, first + i, entry, GFP_NOWAIT | __GFP_NOWARN)))
			break;
	}
	return i;
}

/* Drops the pages from the first that is not persistent on, and returns how many are left. */
static long rxe_keep_persistent(struct page **pages, long count)
{
	long kept = 0;

	while (kept < count && rxe_is_persistent(page_to_phys(pages[kept]), PAGE_SIZE))
		kept++;
	while (count > kept)
		put_page(pages[--count]);
	return kept;
}

/* Returns how many pages from `first` are now mirrored: 0 if it is worth trying again. */
static long rxe_odp_mirror(struct rxe_odp *odp, unsigned long first, long count,
			   unsigned int gup_flags)
{
	unsigned long sequence = mmu_interval_read_begin(&odp->notifier);
	struct mm_struct *mm = odp->notifier.mm;
	struct page *pages[RXE_ODP_BATCH];
	long entered = 0;
	int locked = 1;
	bool stale;

	/* Unlike hmm_range_fault(), this refuses pages that the kernel must not touch. */
	mmap_read_lock(mm);
	count = get_user_pages_remote(mm, first << PAGE_SHIFT, count, gup_flags, pages, &locked);
	if (locked)
		mmap_read_unlock(mm);
	if (count > 0 && odp->persistent)
		count = rxe_keep_persistent(pages, count);
	if (count <= 0)
		return count ?: -EFAULT;

	mutex_lock(&odp->lock);
	stale = mmu_interval_read_retry(&odp->notifier, sequence);
	if (!stale)
		entered = rxe_odp_enter(odp, first, pages, count, gup_flags & FOLL_WRITE);
	mutex_unlock(&odp->lock);

	while (count--)
		put_page(pages[count]);

	/* Out here, reclaim may make room for the next try. */
	if (!stale && !entered)
		return xa_reserve(&odp->pages, first, GFP_KERNEL | __GFP_NOWARN);
	return entered;
}

/* Sleeps. Brings in the start of the range, and returns how many of its bytes that covers. */
long rxe_odp_populate(struct rxe_odp *odp, u64 address, u64 length, unsigned int gup_flags)
{
	const struct interval_tree_node *watched = &odp->notifier.interval_tree;
	struct mm_struct *mm = odp->notifier.mm;
	struct mem_cgroup *memcg, *outer;
	int tries = RXE_ODP_TRIES;
	long count, done;

	if (address < watched->start || address > watched->last)
		return -EFAULT;
	length = clamp_t(u64, length, 1, watched->last - address + 1);
	count = min_t(u64, PFN_UP(offset_in_page(address) + length), RXE_ODP_BATCH);

	if (!mmget_not_zero(mm))
		return -EFAULT;
	memcg = get_mem_cgroup_from_mm(mm);
	outer = set_active_memcg(memcg);

	do {
		done = rxe_odp_mirror(odp, address >> PAGE_SHIFT, count, gup_flags);
		cond_resched();
	} while (!done && --tries);

	set_active_memcg(outer);
	mem_cgroup_put(memcg);
	mmput(mm);

	if (done <= 0)
		return done ?: -EAGAIN;
	return min_t(u64, done * PAGE_SIZE - offset_in_page(address), length);
}

static void rxe_odp_free(struct kref *references)
{
	struct rxe_odp *odp = container_of(references, struct rxe_odp, references);

	/* While the notifier still keeps the pages from being freed. */
	mutex_lock(&odp->lock);
	rxe_odp_forget(odp, 0, ULONG_MAX);
	mutex_unlock(&odp->lock);

	/* While the notifier still keeps another address space from having this one's address. */
	rxe_fault_queue_put(odp->faults);
	mmu_interval_notifier_remove(&odp->notifier);
	xa_destroy(&odp->pages);
	mutex_destroy(&odp->lock);
	kfree(odp);
}

struct rxe_odp *rxe_odp_get(struct rxe_odp *odp)
{
	kref_get(&odp->references);
	return odp;
}

/* Sleeps */
void rxe_odp_put(struct rxe_odp *odp)
{
	kref_put(&odp->references, rxe_odp_free);
}

struct rxe_fault_queue *rxe_odp_fault_queue(const struct rxe_odp *odp)
{
	return odp->faults;
}

static void rxe_odp_release(void *odp)
{
	rxe_odp_put(odp);
}

/* Whether shared DAX mappings cover the range. They may change, so each page is checked too. */
static bool rxe_maps_dax(u64 start, u64 length)
{
	struct vm_area_struct *vma;
	u64 covered = start;

	mmap_read_lock(current->mm);
	while (covered - start < length) {
		vma = vma_lookup(current->mm, covered);
		if (!vma || !vma_is_dax(vma) || !(vma->vm_flags & VM_SHARED))
			break;
		covered = vma->vm_end;
	}
	mmap_read_unlock(current->mm);
	return covered - start >= length;
}

/* Backs a region with the caller's address space. An implicit region asks for all of it. */
int rxe_odp_back(struct rxe_backing *backing, u64 start, u64 length, u64 iova, int access)
{
	u64 watched = !start && length == U64_MAX ? TASK_SIZE_MAX : length;
	struct rxe_odp *odp;
	int err;

	if (!watched || watched > TASK_SIZE_MAX || start > TASK_SIZE_MAX - watched)
		return -EINVAL;

	odp = kzalloc_obj(*odp, GFP_KERNEL_ACCOUNT);
	if (!odp)
		return -ENOMEM;
	xa_init_flags(&odp->pages, XA_FLAGS_ACCOUNT);
	mutex_init(&odp->lock);
	rwlock_init(&odp->holds);
	kref_init(&odp->references);
	odp->persistent = (access & IB_ACCESS_FLUSH_PERSISTENT) && rxe_maps_dax(start, watched);

	odp->faults = rxe_fault_queue_get();
	if (!odp->faults) {
		kfree(odp);
		return -ENOMEM;
	}
	err = mmu_interval_notifier_insert(&odp->notifier, current->mm, start, watched,
					   &rxe_odp_notifier_ops);
	if (err) {
		rxe_fault_queue_put(odp->faults);
		kfree(odp);
		return err;
	}

	*backing = (struct rxe_backing) {
		.memory = {
			.kind = RXE_MEMORY_ON_DEMAND,
			.page_shift = PAGE_SHIFT,
			.persistent = odp->persistent,
			.odp = odp,
			.offset = start,
			.iova = iova,
			.length = length,
		},
		.release = rxe_odp_release,
		.owner = odp,
	};
	return 0;
}
