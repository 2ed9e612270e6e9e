"""The model APIs: what a request demands, where an answer has its replies, how to change one."""
