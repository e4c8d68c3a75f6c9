#include "common/progress.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/text.h"

#define BAR_CELLS 20
#define REDRAW_MS 100
#define PLAIN_LINE_MS 5000
#define DEFAULT_COLUMNS 80
#define ERASE_REST "\033[K"

/* 0 unless standard error is a terminal that can redraw a line. */
static size_t terminal_columns(void)
{
    const char *kind = getenv("TERM");
    struct winsize window;
    if (!isatty(STDERR_FILENO) || (kind && strcmp(kind, "dumb") == 0))
        return 0;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0 || !window.ws_col)
        return DEFAULT_COLUMNS;
    return window.ws_col;
}

/* A line that wraps cannot be redrawn, so it is kept to single-width characters and cut. */
static void draw(char *line, size_t columns)
{
    line[strnlen(line, columns - 1)] = '\0';
    for (char *c = line; *c; c++) {
        if ((unsigned char)*c < ' ' || (unsigned char)*c > '~')
            *c = '?';
    }
    fprintf(stderr, "\r%s" ERASE_REST, line);
}

void progress_show(progress_bar *bar, const char *label, uint64_t done_bytes, uint64_t total_bytes,
                   int64_t remaining_ms, const char *detail)
{
    size_t columns = terminal_columns();
    int percent =
        done_bytes >= total_bytes ? 100 : (int)((double)done_bytes / (double)total_bytes * 100);
    int64_t now = clock_now_ms();
    if (bar->started && percent / 10 == bar->shown_tenths && (bar->on_screen || !columns) &&
        now - bar->shown_ms < (columns ? REDRAW_MS : PLAIN_LINE_MS))
        return;
    *bar = (progress_bar){now, percent / 10, true, columns > 0, bar->print, bar->user};

    char cells[BAR_CELLS + 4] = ":";
    if (columns) {
        int full = percent * BAR_CELLS / 100;
        snprintf(cells, sizeof cells, " [%.*s%*s]", full, "####################", BAR_CELLS - full,
                 "");
    }
    char estimate[64] = "";
    if (remaining_ms >= 0 && percent < 100)
        snprintf(estimate, sizeof estimate, ", %s left", duration_text(remaining_ms).text);
    char line[512];
    snprintf(line, sizeof line, "%s%s %d%%, %s of %s%s%s%s", label, cells, percent,
             size_text(done_bytes).text, size_text(total_bytes).text, estimate, detail ? ", " : "",
             detail ? detail : "");
    if (columns)
        draw(line, columns);
    else if (bar->print)
        bar->print(bar->user, line);
    else
        print_line(stderr, "%s", line);
}

void progress_clear(progress_bar *bar)
{
    if (bar->on_screen)
        fputs("\r" ERASE_REST, stderr);
    bar->on_screen = false;
}

void progress_end(progress_bar *bar)
{
    if (bar->on_screen)
        putc('\n', stderr);
    *bar = (progress_bar){.print = bar->print, .user = bar->user};
}
