/* What 'fleetstack token' shows. */
#pragma once

#include "cli/render/output.h"
#include "proto/access.pb-c.h"

/* "the agent token web (3f9a61c07be2) for the host web-1" */
const char *fs_token_summary(struct fs_page *page, const Fs__Token *token);
json_t *fs_token_json(const Fs__Token *token);
void fs_tokens_put(struct fs_page *page, const Fs__TokensReply *reply, bool as_json);
