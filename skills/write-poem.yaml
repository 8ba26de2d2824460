name: write-poem
description: Write a poem about a topic, in a chosen style. Use when someone asks for a poem, a haiku or a verse.
version: "1.0"
parameters:
  topic:
    type: string
    required: true
    description: What the poem is about.
  style:
    type: string
    default: free verse
    description: Its form or manner.
    examples: [haiku, sonnet, limerick, ballad]
prompt: |
  Write a poem about {{ topic }}.

  Style: {{ style }}. Keep to that form's rules of length, metre and rhyme, if it has any.
  Build it on one or two concrete images. Give it a title, and reply with the poem alone.
