"""A thread sends 50 letters, and a forked child 30. Every tenth raises, and number 33 sleeps.

The child ends without any clean-up, and the parent by a signal.
"""

import _thread
import os
import time


class Mailer:
    def check(self, number: int) -> None:
        if number % 10 == 0:
            raise ValueError(number)

    def bounce(self) -> None:
        pass

    def back_off(self) -> None:
        time.sleep(0.02)

    def send(self, number: int) -> None:
        try:
            self.check(number)
        except ValueError:
            self.bounce()
        if number == 33:
            self.back_off()


def drain(count: int, done: _thread.LockType) -> None:
    for number in range(count):
        Mailer().send(number)
    done.release()


def main() -> None:
    done = _thread.allocate_lock()
    done.acquire()
    if os.fork() == 0:
        drain(30, done)
        os._exit(0)
    os.wait()
    _thread.start_new_thread(drain, (50, done))
    done.acquire()
    os.kill(os.getpid(), 15)


main()
