/* SPDX-License-Identifier: GPL-2.0 */
#ifndef GROWTH_H
#define GROWTH_H

/*
 * Calls `add` `count` times. For each tenth of the calls it prints a line with the nanoseconds and
 * the bytes of kernel memory that one of them took.
 */
void measure_growth(int count, void (*add)(void));

#endif
