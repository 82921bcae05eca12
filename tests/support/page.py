"""A kernel whose cards are watched, with no browser: each card is greeted as a page would greet it."""

from tests.support.kernel import Kernel

WIDGET = "application/vnd.jupyter.widget-view+json"


class WatchedKernel(Kernel):
    def run(self, code, *, cell_id=None, timeout=120):
        cell, seen = self.start(code, stdin=True, cell_id=cell_id), 0

        def greet_cards():
            nonlocal seen
            for message in cell.messages[seen:]:
                if message["msg_type"] == "display_data" and (view := message["content"]["data"].get(WIDGET)):
                    hello = {"method": "custom", "content": {"do": "hello", "page": "page"}}
                    content = {"comm_id": view["model_id"], "data": hello}
                    self.client.shell_channel.send(self.client.session.msg("comm_msg", content))
            seen = len(cell.messages)
            return cell.done

        self.wait_for(greet_cards, timeout)
        return cell
