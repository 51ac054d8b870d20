/* terminal PROMPT COMMAND...: runs COMMAND on a new terminal, types what was on stdin once it has
 * shown PROMPT, copies what it shows to stdout, and exits with its status. */
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    static char screen[1 << 20];
    char keys[64];
    size_t key_count = fread(keys, 1, sizeof keys, stdin);
    struct winsize size = {.ws_row = 24, .ws_col = 100};
    int terminal, status, has_typed = 0;
    size_t length = 0;
    ssize_t count;
    pid_t child = argc > 2 ? forkpty(&terminal, NULL, NULL, &size) : -1;

    /* A shell starts a background job with Ctrl-C ignored. */
    if (child == 0 && signal(SIGINT, SIG_DFL) != SIG_ERR)
        execvp(argv[2], argv + 2);
    if (child <= 0) {
        perror("terminal");
        return 99;
    }
    while ((count = read(terminal, screen + length, sizeof screen - length)) > 0) {
        length += count;
        if (!has_typed && memmem(screen, length, argv[1], strlen(argv[1])))
            has_typed = write(terminal, keys, key_count) > 0;
    }
    fwrite(screen, 1, length, stdout);
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
