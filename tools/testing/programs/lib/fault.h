/* SPDX-License-Identifier: GPL-2.0 */
/* Fails one of the calling thread's kernel allocations. It needs a kernel with fault injection. */
#ifndef FAULT_H
#define FAULT_H

/* Has the nth allocation from now on fail, counting from one. */
void arm_fault(int nth);
/* Returns how many allocations were still to come, which is zero once the fault has. */
int disarm_fault(void);

#endif
