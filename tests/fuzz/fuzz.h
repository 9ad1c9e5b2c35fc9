/*
 * What the fuzz targets share. A target is a table of parsers, and the first byte of an input is the letter
 * of one. docs/fuzzing.md lists the variables of the environment.
 */
#pragma once

#include <inttypes.h>
#include <stdio.h>

#include "common/base/file.h"
#include "common/base/reader.h"
#include "common/base/text.h"

/* What follows the letter, and so how it is mutated. */
enum fuzz_form {
	FUZZ_BYTES,
	FUZZ_MESSAGE, /* a byte of the parser's own, and then protobuf */
	FUZZ_PATCHES, /* likewise, and then struct fuzz_patch; see damage.h */
};

struct fuzz_parser { // NOLINT(clang-analyzer-optin.performance.Padding)
	char letter; /* regression inputs start with it, so it never changes; 0 ends the table */
	const char *name;
	void (*run)(const uint8_t *data, size_t size);
	void (*sow)(void); /* calls fuzz_seed */
	enum fuzz_form form;
};

extern const struct fuzz_parser fuzz_parsers[];

/* Emptied after each input. */
extern struct fs_arena fuzz_arena;

/* A broken contract is a finding too. */
#define fuzz_require(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *what, const char *file, int line);
#define fuzz_ok(call) fuzz_check(call, __FILE__, __LINE__)
void fuzz_check(struct fs_error *error, const char *file, int line);

void fuzz_seed(const void *data, size_t size);
/* The byte `first`, and then the data. */
void fuzz_seed_after(uint8_t first, const void *data, size_t size);
#define FUZZ_SEED_TEXTS(...) fuzz_seed_texts((const char *const[]){ __VA_ARGS__, NULL })
void fuzz_seed_texts(const char *const *texts);
/* Each file that fits the glob, as for fuzz_material. */
void fuzz_seed_files(const char *pattern);

/* The files under $FUZZ_MATERIAL that fit the glob, sorted and ended by NULL. They live in the arena. */
char **fuzz_material(const char *pattern);
/* Replaces `out`. */
void fuzz_load(const char *path, struct fs_buffer *out);

/* The input as a C string, in an allocation of its own so that reading past it is seen. The caller frees it.
 */
__attribute__((returns_nonnull)) char *fuzz_text(const uint8_t *data, size_t size);
/* The caller closes it. */
int fuzz_descriptor(const void *data, size_t size);
/* A directory of this process's. */
const char *fuzz_directory(void);
/* Writes a file in that directory, and gives its path, which lives in the arena. */
const char *fuzz_file(const char *name, const void *data, size_t size);
/* Removes all that is under `path`, and that itself. */
void fuzz_remove(const char *path);

/* Takes `size` bytes from the front of an input; zeros once it has run out. */
void fuzz_take(struct fs_reader *input, void *out, size_t size);
uint64_t fuzz_number(struct fs_reader *input, size_t size);
