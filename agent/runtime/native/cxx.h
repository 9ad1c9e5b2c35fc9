/* C++ exceptions and classes, as the Itanium ABI lays them out. */
#pragma once

#include "agent/runtime/runtime.h"

/* Sets the exception's type, and its message where the type is known to keep one, if the thread is handling
 * one. */
void fs_cxx_read_current_exception(const struct fs_dying *dying, struct fs_last_words *words);
/* Whether the stack passes through the code that ends a program over an exception. */
bool fs_cxx_is_terminating(const struct fs_walk *walk);
/* Appends the class of a whole 64-bit object that begins with that word. False if it points at no such
 * vtable. */
bool fs_cxx_put_class(const struct fs_memory *memory, uint64_t vtable, struct fs_buffer *out);

/* As the members of struct fs_runtime_ops with these names. */
struct fs_throw_hook fs_cxx_find_throw_hook(const void *state, const struct fs_target *target);
uint64_t fs_cxx_thrown_type(void *state, const struct fs_throwing *throwing);
void fs_cxx_name_type(void *state, const struct fs_target *target, const struct fs_memory *live,
		      uint64_t type, struct fs_buffer *out);
void fs_cxx_read_message(const struct fs_registers *registers, const struct fs_memory *live,
			 struct fs_last_words *words);
