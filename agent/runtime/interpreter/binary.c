#include "agent/runtime/interpreter/binary.h"

#include "common/base/map.h"
#include "common/base/text.h"

enum {
	REMEMBERED_MAX = 512
};

/* A look-up reads the whole table, and each worker of a server asks the same. */
static uint64_t find_in_file(const struct fs_elf *elf, const char *name)
{
	static struct fs_map answers;
	struct fs_hash hash = fs_hash_bytes(name, strlen(name));
	uint64_t key[] = { elf->status.st_dev, elf->status.st_ino, (uint64_t)elf->status.st_ctim.tv_sec,
			   (uint64_t)elf->status.st_ctim.tv_nsec, fs_hash_short(&hash) };
	if (fs_map_count(&answers) >= REMEMBERED_MAX)
		fs_map_fini(&answers);
	bool added = true;
	uint64_t *answer = fs_map_put(&answers, key, sizeof key, sizeof *answer, &added);
	uint64_t address = added || !answer ? fs_symbol_address(elf, name) : *answer;
	if (answer)
		*answer = address;
	return address;
}

uint64_t fs_binary_symbol(const struct fs_binary *binary, const char *name)
{
	if (!binary->mapping)
		return binary->dying->find_symbol(binary->dying, binary->code, name);
	uint64_t address = find_in_file(binary->mapping->module->elf, name);
	return address ? address + binary->mapping->bias : 0;
}

uint64_t fs_binary_word(const struct fs_binary *binary, uint64_t address)
{
	uint64_t word = 0;
	if (!binary->mapping)
		return fs_memory_word(&binary->dying->memory, address, sizeof word);
	return fs_elf_read(binary->mapping->module->elf, address - binary->mapping->bias, &word, sizeof word)
		       ? word
		       : 0;
}

static bool defines_any(const struct fs_binary *binary, const char *const *symbols)
{
	while (*symbols && !fs_binary_symbol(binary, *symbols))
		symbols++;
	return *symbols;
}

bool fs_binary_in_target(const struct fs_target *target, const char *const *globs, const char *const *symbols,
			 struct fs_binary *ret)
{
	FS_ARRAY_EACH(mapping, &target->mappings) {
		*ret = (struct fs_binary){ .mapping = mapping };
		if (mapping->has_bias && mapping->module->elf->is_64_bit &&
		    fs_matches_any(globs, mapping->module->name) && defines_any(ret, symbols))
			return true;
	}
	return false;
}

bool fs_binary_in_dying(const struct fs_dying *dying, const char *const *globs, const char *const *symbols,
			struct fs_binary *ret)
{
	for (size_t i = 0; dying->word_size == sizeof(uint64_t) && i < dying->mapping_count; i++) {
		*ret = (struct fs_binary){ .dying = dying, .code = &dying->mappings[i] };
		if (ret->code->executable && fs_matches_any(globs, fs_path_name(ret->code->path)) &&
		    defines_any(ret, symbols))
			return true;
	}
	return false;
}

const char *fs_command_word(const struct fs_region *line, size_t *position)
{
	const char *word = *position < line->size ? (const char *)line->data + *position : NULL;
	const char *end = word ? memchr(word, '\0', line->size - *position) : NULL;
	*position += end ? (size_t)(end - word) + 1 : 0;
	return end ? word : NULL;
}

void fs_name_after_script(const char *script, const char *suffix, struct fs_application *application)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *name = fs_text_clean(&arena, fs_path_name(script), sizeof application->name - 1);
	if (name && !application->name[0])
		snprintf(application->name, sizeof application->name, "%.*s",
			 (int)(strlen(name) - (fs_ends_with(name, suffix) ? strlen(suffix) : 0)), name);
}
