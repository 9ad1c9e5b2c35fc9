/* From the SQL of sql/driver.h to PostgreSQL's. The schema supplies `rowid`, iif, min and max. */
#pragma once

#include "common/base/buffer.h"

/* Appends the statement, and returns how many parameters it has. */
size_t fs_pg_translate(const char *sql, struct fs_buffer *out);
