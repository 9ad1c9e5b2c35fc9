/*
 * The losses that no file of the spool reports yet, kept for the next agent in case this one ends first. They
 * are the name of an empty file, which changes in one step and needs no room on a full disk.
 */
#pragma once

#include "agent/uplink/spool_file.h"

/* False if `name` is not a note's. */
bool fs_loss_note_read(const char *name, struct fs_tally *ret);
/* Has the note in `dir`, which says *noted, say `losses`. All zeros is no note. A failure leaves both alone.
 */
void fs_loss_note_update(int dir, struct fs_tally *noted, const struct fs_tally *losses);
