/* The process's memory, as the inspector has sent it. A block stays as it was until all are forgotten. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "agent/runtime/dotnet/dac/inside.h"
#include "common/base/helper.h"
#include "common/base/map.h"

enum {
	BLOCKS_MAX = 16384,
	LENT_PAGES_MAX = 64,
};

static struct fs_map blocks;
uint64_t fs_dac_last_count_read;
static struct {
	uint64_t address;
	uint32_t count;
} pretence;
static struct {
	uint64_t start, end;
	void *pages[LENT_PAGES_MAX];
	size_t count;
} lent;

static const struct fs_dac_block *block_at(uint64_t address)
{
	bool is_new = false;
	if (fs_map_count(&blocks) > BLOCKS_MAX)
		fs_map_fini(&blocks);
	struct fs_dac_block *block = fs_map_put(&blocks, &address, sizeof address, sizeof *block, &is_new);
	struct fs_dac_heading wish = { FS_DAC_WANTS_BLOCK, address };
	if (!block || (is_new && (send(FS_HELPER_SOCKET, &wish, sizeof wish, MSG_NOSIGNAL) < 0 ||
				  recv(FS_HELPER_SOCKET, block, sizeof *block, 0) != sizeof *block)))
		_exit(1);
	return block;
}

size_t fs_dac_read(uint64_t address, void *out, size_t size)
{
	size_t done = 0;
	while (done < size) {
		size_t offset = (address + done) % FS_DAC_BLOCK;
		const struct fs_dac_block *block = block_at(address + done - offset);
		if (!(block->readable >> offset / FS_DAC_PAGE & 1))
			break;
		size_t part = FS_MIN(size - done, FS_DAC_PAGE - offset % FS_DAC_PAGE);
		memcpy((char *)out + done, block->bytes + offset, part);
		done += part;
	}
	if (size == sizeof pretence.count) {
		fs_dac_last_count_read = address;
		if (address && address == pretence.address)
			memcpy(out, &pretence.count, size);
	}
	return done;
}

uint64_t fs_dac_word(uint64_t address)
{
	uint64_t word = 0;
	return fs_dac_read(address, &word, sizeof word) == sizeof word ? word : 0;
}

void fs_dac_forget_memory(void)
{
	fs_map_fini(&blocks);
	pretence.address = 0;
}

void fs_dac_pretend(uint64_t address, uint32_t count)
{
	pretence.address = address;
	pretence.count = count;
}

/* The DAC of .NET 10.0.0 does this for a thread that is in the first pass of a throw. */
static void on_fault(int number, siginfo_t *info, void *context FS_UNUSED)
{
	uint64_t address = (uintptr_t)info->si_addr;
	char *page = (char *)info->si_addr - address % FS_DAC_PAGE;
	bool is_lent = address >= lent.start && address < lent.end && lent.count < LENT_PAGES_MAX &&
		       mmap(page, FS_DAC_PAGE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == page;
	if (is_lent)
		lent.pages[lent.count++] = page;
	if (!is_lent || fs_dac_read((uintptr_t)page, page, FS_DAC_PAGE) < FS_DAC_PAGE) {
		signal(number, SIG_DFL);
		raise(number);
	}
}

void fs_dac_lend_stack(uint64_t start, uint64_t end)
{
	while (lent.count)
		munmap(lent.pages[--lent.count], FS_DAC_PAGE);
	lent.start = start;
	lent.end = end;
	if (start < end)
		sigaction(SIGSEGV, &(struct sigaction){ .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO },
			  NULL);
}
