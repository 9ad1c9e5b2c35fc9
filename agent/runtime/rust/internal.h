/* What the files of this folder share. */
#pragma once

#include "agent/runtime/rust/rust.h"
#include "common/stack/rust_machinery.h"

/* The standard library of a program that was built with -C prefer-dynamic. */
#define FS_RUST_LIBRARY "libstd-*.so"

/* program.c: whether the file holds Rust's standard library, stripped or not. The answer is remembered. */
bool fs_rust_is_program(const struct fs_elf *elf);

/* deaths.c */
extern const struct fs_exit_ops fs_rust_exits;
void fs_rust_read_last_words(const struct fs_dying *dying, struct fs_last_words *words);
const char *fs_rust_classify(void *state, const struct fs_death *death);
