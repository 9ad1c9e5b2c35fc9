/* Commands that an answer offers, fit to be pasted into a shell. */
#pragma once

#include "cli/render/page.h"

/* `text` as one word. */
const char *fs_page_word(struct fs_page *page, const char *text);
/* "TEXT: COMMAND" on a line or two; the command is never broken. */
void fs_page_hint(struct fs_page *page, const char *text, const char *command);
