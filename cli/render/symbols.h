/* The answers of `fleetstack symbols`. */
#pragma once

#include "cli/render/render.h"

extern const struct fs_renderer fs_symbols_renderer, fs_missing_symbols_renderer;

/* For the reply that ends an upload, which has its file. `path` is UTF-8. */
void fs_upload_put_text(struct fs_page *page, const char *path, const Fs__UploadReply *reply);
json_t *fs_upload_json(struct fs_page *page, const char *path, const Fs__UploadReply *reply);
