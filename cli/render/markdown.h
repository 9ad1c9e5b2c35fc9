/* Text from the fleet in Markdown. It goes only into code, where no link, image, mention or HTML is read. */
#pragma once

#include "cli/render/page.h"

/* As a code span, with controls spelled out. */
const char *fs_markdown_code(struct fs_page *page, const char *text);
/* Adds the lines of another page as a fenced block, up to a size that a ticket takes. */
void fs_markdown_block(struct fs_page *page, const struct fs_page *lines);
