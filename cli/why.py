"""`seatrial why`."""

from pathlib import Path
from typing import Annotated

import typer

from seatrial.cli.options import (
    Annotations,
    Bundle,
    Context,
    Format,
    FormatOption,
    ImageMirror,
    Kubeconfig,
    Labels,
    PatienceFactor,
    PullSecret,
    Queue,
    Source,
    Tolerations,
    replay,
    site_flags,
)
from seatrial.cli.terminal import say
from seatrial.errors import UsageError


def why(
    job: Annotated[str | None, typer.Argument(metavar="JOB", help="NAME, KIND/NAME, or one of its pods.")] = None,
    name: Annotated[str | None, typer.Argument(hidden=True)] = None,  # as in `kubectl get KIND NAME`
    file: Annotated[
        str | None,
        typer.Option(
            "--filename", "-f", metavar="FILE", help="Diagnose a job file that the cluster refuses, by a dry run."
        ),
    ] = None,
    everywhere: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Diagnose every job, and group them by cause.")
    ] = False,
    probe: Annotated[
        bool, typer.Option("--probe", help="Also look inside the job's processes, and test its network.")
    ] = False,
    deep: Annotated[
        bool, typer.Option("--deep", help="Like --probe, with a privileged pod where stacks need one.")
    ] = False,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", metavar="NAME", help="The job's namespace. Default: the context's."),
    ] = None,
    labels: Labels = None,
    annotations: Annotations = None,
    tolerations: Tolerations = None,
    queue: Queue = None,
    image_mirror: ImageMirror = None,
    pull_secret: PullSecret = None,
    patience: PatienceFactor = 1,
    bundle: Bundle = None,
    source: Source = None,
    evidence: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", envvar="SEATRIAL_EVIDENCE", help="Where `watch` saves bundles, for a job that is gone."
        ),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Name the cause of a stuck job. Exits 1 if there is one, 0 if all is well, and 3 if it could not tell."""
    from seatrial.checks.jobs.diagnosis import diagnose
    from seatrial.checks.jobs.observers.lookup import NoSuchJob
    from seatrial.checks.why import observe
    from seatrial.cli import reports

    if name:
        job = f"{job}/{name}"
    flags = site_flags(
        labels=labels,
        annotations=annotations,
        tolerations=tolerations,
        queue=queue,
        image_mirror=image_mirror,
        pull_secret=pull_secret,
    )
    if source:
        others = job, file, everywhere, probe, deep, namespace, patience != 1, bundle, kubeconfig, context
        replay(source, output, flags.model_fields_set, *others)
    if bundle:
        from seatrial.checks.engine import bundle as bundles

        bundles.require_writable(bundle)
    try:
        snapshot = observe(
            job,
            file=file,
            all_namespaces=everywhere,
            probe=probe,
            deep=deep,
            kubeconfig=kubeconfig,
            context=context,
            namespace=namespace,
            flags=flags,
            patience=patience,
            progress=say,
        )
    except NoSuchJob as absence:
        if job and job.endswith((".yaml", ".yml", ".json")):
            raise UsageError(f"{absence}. To ask about a job's file, give -f FILE") from None
        if not evidence or not job:
            raise
        from seatrial.checks.watch.saved import of_gone_job

        snapshot, report = of_gone_job(evidence, job, absence)
    else:
        report = diagnose(snapshot)
        if evidence and job:
            from seatrial.checks.watch.saved import with_earlier_failure

            try:
                report = with_earlier_failure(evidence, snapshot, report)
            except UsageError as error:  # the live report stands without it
                say(f"seatrial: {error}")
    reports.write(report, output)
    if bundle:
        bundles.save(snapshot, bundle)
    raise typer.Exit(report.exit_code)
