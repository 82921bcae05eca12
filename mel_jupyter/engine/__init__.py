"""Events, state, the loop and its rules. Nothing here knows a notebook, a widget or a provider."""
