/* Config files: `key = value` lines, where a key is a long option's name. docs/configuration.md has the
 * rules. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/options.h"

/*
 * Call after fs_options_parse. Checks every line, and applies those whose option was not on the command
 * line. A fault in the text is FS_USAGE and names the file and line; FS_GONE: no such file.
 */
FS_MUST_CHECK struct fs_error *fs_config_load(struct fs_options *options, const char *path);
/* Gives `key` one line in the text of a config file, where its first was. FS_USAGE: no line can hold the
 * value.
 */
FS_MUST_CHECK struct fs_error *fs_config_set(struct fs_buffer *text, const char *key, const char *value);
