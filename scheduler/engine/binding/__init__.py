"""The binding cycle: the wait on Permit, PreBind, Bind and PostBind, in a task for each pod."""
