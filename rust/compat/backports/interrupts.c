// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps interrupts off for as long as a CPU holds any SpinLockIrq. Guards can be dropped in any
 * order, so the flags that one of them saved would not do. A real-time kernel's locks sleep, and
 * leave interrupts on.
 */

#include <linux/irqflags.h>
#include <linux/percpu.h>
#include <linux/preempt.h>

void backports_hold_interrupts(void);
void backports_release_interrupts(void);

static DEFINE_PER_CPU(unsigned int, holders);
static DEFINE_PER_CPU(unsigned long, first_flags);

void backports_hold_interrupts(void)
{
	unsigned long flags;

	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		return;
	local_irq_save(flags);
	/* Its end is the chance to reschedule that the unlock misses. */
	preempt_disable();
	if (__this_cpu_inc_return(holders) == 1)
		__this_cpu_write(first_flags, flags);
}

void backports_release_interrupts(void)
{
	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		return;
	if (__this_cpu_dec_return(holders) == 0)
		local_irq_restore(__this_cpu_read(first_flags));
	preempt_enable();
}
