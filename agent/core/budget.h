/* Handlers that run at once share a bound on the memory that their captures take. */
#pragma once

#include <stddef.h>

/*
 * How many bytes of stack this handler may copy. The share is its own until *ret_lock, which may be -1, is
 * closed. Where none is left it waits for a while, which slows a loop of crashes down to the pace of their
 * reports.
 */
size_t fs_core_budget_claim(int state, int *ret_lock);
