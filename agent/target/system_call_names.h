/* The names of system calls, from the kernel's headers that we were built with. */
#pragma once

#include "agent/target/memory.h"

/* NULL if the headers do not have it. */
const char *fs_system_call_name(uint64_t number, bool is_32_bit);
/* The number that the code loads just before the system call that ends at `ip`. False if it is not there. */
bool fs_system_call_in_code(const struct fs_memory *memory, uint64_t ip, uint64_t *ret);
