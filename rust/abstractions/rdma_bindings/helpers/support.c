// SPDX-License-Identifier: GPL-2.0

#include <linux/hrtimer.h>
#include <linux/jiffies.h>
#include <linux/memcontrol.h>
#include <linux/nospec.h>
#include <linux/percpu.h>
#include <linux/sched/mm.h>
#include <linux/spinlock.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

static const gfp_t RDMA_CONST_XA_FLAGS_LOCK_IRQ = XA_FLAGS_LOCK_IRQ;
static const xa_mark_t RDMA_CONST_XA_PRESENT = XA_PRESENT;

void rdma_helper_spin_lock_bh(spinlock_t *lock)
{
	spin_lock_bh(lock);
}

int rdma_helper_spin_trylock_bh(spinlock_t *lock)
{
	return spin_trylock_bh(lock);
}

void rdma_helper_spin_unlock_bh(spinlock_t *lock)
{
	spin_unlock_bh(lock);
}

unsigned long rdma_helper_spin_lock_irqsave(spinlock_t *lock)
{
	unsigned long flags;

	spin_lock_irqsave(lock, flags);
	return flags;
}

void rdma_helper_spin_unlock_irqrestore(spinlock_t *lock, unsigned long flags)
{
	spin_unlock_irqrestore(lock, flags);
}

void rdma_helper_local_bh_disable(void)
{
	local_bh_disable();
}

void rdma_helper_local_bh_enable(void)
{
	local_bh_enable();
}

bool rdma_helper_irqs_disabled(void)
{
	return irqs_disabled();
}

bool rdma_helper_in_hardirq(void)
{
	return in_hardirq();
}

bool rdma_helper_in_interrupt(void)
{
	return in_interrupt();
}

bool rdma_helper_in_serving_softirq(void)
{
	return in_serving_softirq();
}

bool rdma_helper_cpu_online(unsigned int cpu)
{
	return cpu_online(cpu);
}

unsigned long rdma_helper_read_jiffies(void)
{
	return jiffies;
}

bool rdma_helper_hrtimer_is_queued(struct hrtimer *timer)
{
	return hrtimer_is_queued(timer);
}

void rdma_helper_flush_workqueue(struct workqueue_struct *queue)
{
	__flush_workqueue(queue);
}

void rdma_helper_init_rwlock(rwlock_t *lock, const char *name, struct lock_class_key *key)
{
	rwlock_init(lock);
	lockdep_set_class_and_name(lock, key, name);
}

void rdma_helper_read_lock_bh(rwlock_t *lock)
{
	read_lock_bh(lock);
}

void rdma_helper_read_unlock_bh(rwlock_t *lock)
{
	read_unlock_bh(lock);
}

unsigned long rdma_helper_write_lock_irqsave(rwlock_t *lock)
{
	unsigned long flags;

	write_lock_irqsave(lock, flags);
	return flags;
}

void rdma_helper_write_unlock_irqrestore(rwlock_t *lock, unsigned long flags)
{
	write_unlock_irqrestore(lock, flags);
}

u64 __percpu *rdma_helper_alloc_percpu_u64(size_t count)
{
	return __alloc_percpu(count * sizeof(u64), sizeof(u64));
}

void rdma_helper_free_percpu_u64(u64 __percpu *values)
{
	free_percpu(values);
}

void rdma_helper_this_cpu_add_u64(u64 __percpu *value, u64 amount)
{
	this_cpu_add(*value, amount);
}

u64 rdma_helper_per_cpu_read_u64(u64 __percpu *value, unsigned int cpu)
{
	return cpu_possible(cpu) ? READ_ONCE(*per_cpu_ptr(value, cpu)) : 0;
}

size_t rdma_helper_array_index_nospec(size_t index, size_t len)
{
	return array_index_nospec(index, len);
}

void *rdma_helper_memcg_of_mm(struct mm_struct *mm)
{
	return get_mem_cgroup_from_mm(mm);
}

void *rdma_helper_memcg_of_task(struct task_struct *task)
{
#ifdef CONFIG_MEMCG
	struct mem_cgroup *memcg;

	guard(rcu)();
	memcg = mem_cgroup_from_task(task);
	if (!mem_cgroup_disabled() && mem_cgroup_tryget(memcg))
		return memcg;
#endif
	return NULL;
}

void *rdma_helper_memcg_activate(void *memcg)
{
	return set_active_memcg(memcg);
}

void rdma_helper_memcg_put(void *memcg)
{
	mem_cgroup_put(memcg);
}
