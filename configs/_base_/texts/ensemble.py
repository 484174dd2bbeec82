label_text = dict(
    templates=[
        'A video of {label}',
        'a video of a person {label}.',
        'a video of a person doing {label}.',
        'a video of the action {label}.',
        'a demonstration of {label}.',
        'a photo of a person {label}.',
        'a photo of {label}.',
        '{label}',
    ]
)
